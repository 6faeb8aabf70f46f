package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trackstate/trackstate/tests/bench/kit"
)

// figure picks a number from a run, or nil if it does not apply to the peer.
type figure func(kit.Report) *float64

func throughput(r kit.Report) *float64 { return new(float64(r.RecordsPerSecond) / 1e6) }

func positive(x float64) *float64 {
	if x <= 0 {
		return nil
	}
	return &x
}

var bigstateFigures = []struct {
	name string
	get  figure
}{
	{"Ordinary batch, ms", func(r kit.Report) *float64 { return positive(r.OrdinaryBatch) }},
	{"Tenth batch, until the next can start, ms", func(r kit.Report) *float64 { return positive(r.CheckpointBatch) }},
	{"Checkpoint, until durable, ms", func(r kit.Report) *float64 { return r.Checkpoint }},
	{"Checkpoint, uncompressed MB", func(r kit.Report) *float64 {
		if r.CheckpointBytes == nil {
			return nil
		}
		return new(float64(*r.CheckpointBytes) / 1e6)
	}},
	{"Heap per key, bytes", func(r kit.Report) *float64 { return r.HeapBytesPerKey }},
	{"Restore (gomap: build), s", func(r kit.Report) *float64 {
		if r.Peer == self {
			return r.RestoreSeconds
		}
		return r.LoadSeconds
	}},
}

func (all results) print(peers, workloads []string) {
	for i, workload := range slices.DeleteFunc(slices.Clone(workloads), func(w string) bool { return w == "bigstate" }) {
		if i == 0 {
			header("Million records a second (trackstate's ratio)", peers)
		}
		all.row("`"+workload+"`", workload, peers, throughput, func(own, peer float64) float64 { return own / peer })
	}
	if slices.Contains(workloads, "bigstate") {
		header("`bigstate` (as a multiple of trackstate's)", peers)
		for _, f := range bigstateFigures {
			all.row(f.name, "bigstate", peers, f.get, func(own, peer float64) float64 { return peer / own })
		}
	}
}

func header(title string, peers []string) {
	fmt.Printf("\n| %s | %s |\n|%s\n", title, strings.Join(peers, " | "), strings.Repeat("---|", len(peers)+1))
}

func (all results) row(title, workload string, peers []string, get figure, ratio func(own, peer float64) float64) {
	cells := []string{title}
	own, _ := all.median(self, workload, get)
	for _, peer := range peers {
		switch value, ok := all.median(peer, workload, get); {
		case !ok:
			cells = append(cells, "")
		case peer == self:
			cells = append(cells, short(value))
		default:
			cells = append(cells, fmt.Sprintf("%s (%s×)", short(value), short(ratio(own, value))))
		}
	}
	fmt.Printf("| %s |\n", strings.Join(cells, " | "))
}

func (all results) median(peer, workload string, get figure) (float64, bool) {
	var values []float64
	for _, r := range all[[2]string{peer, workload}] {
		if value := get(r); value != nil {
			values = append(values, *value)
		}
	}
	if len(values) == 0 {
		return 0, false
	}
	return kit.Percentile(values, 50), true
}

// short keeps about three digits.
func short(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}
