package main

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/statespec"
)

// wordcount keeps a running count of each word.
type wordcount struct {
	input  input
	output output
	spec   specFlags
}

type wordTotal struct {
	Word     string
	Count    int64
	TimedOut bool
}

func (*wordcount) describe() (name, summary, example string) {
	return "wordcount", "Keep a running count of each word in a text", "--input README.md --final"
}

func (w *wordcount) register(fs *pflag.FlagSet) {
	w.input.register(fs)
	w.output.register(fs)
	w.spec.register(fs)
}

func (w *wordcount) run(j *job) error {
	options, err := w.input.check(j)
	if err != nil {
		return err
	}
	emit := w.output.wantsResults()
	count := func(word string, _ struct{}, total *statespec.State[int64]) (wordTotal, bool) {
		n := total.GetOrElse(0)
		if total.IsTimingOut() {
			return wordTotal{word, n, true}, emit
		}
		total.Update(n + 1)
		return wordTotal{word, n + 1, false}, emit
	}
	spec, err := configure(j, &w.spec, &w.input, statespec.Function(count), decodeWordTotal)
	if err != nil {
		return err
	}
	ssc, err := j.newContext(options...)
	if err != nil {
		return err
	}
	lines, err := w.input.lines(j, ssc)
	if err != nil {
		return err
	}
	totals := dstream.MapWithState(dstream.FlatMapTo(lines, splitWords), spec)
	if err := writeResults(j, &w.output, totals.DStream, encodeWordTotal); err != nil {
		return err
	}
	states := totals.State()
	if err := j.runContext(ssc); err != nil {
		return err
	}
	return writeFinal(j, &w.output, states, func(dst []byte, p dstream.Pair[string, int64]) ([]byte, error) {
		return encodeWordTotal(dst, wordTotal{Word: p.Key, Count: p.Value})
	})
}

// splitWords emits what strings.Fields would return, without the slice.
func splitWords(line string, emit func(dstream.Pair[string, struct{}])) {
	start := 0
	for i := range len(line) {
		c := line[i]
		if c-'!' < utf8.RuneSelf-'!' {
			continue
		}
		if c >= utf8.RuneSelf {
			for word := range strings.FieldsSeq(line[start:]) {
				emit(dstream.Pair[string, struct{}]{Key: word})
			}
			return
		}
		if c == ' ' || c >= '\t' && c <= '\r' {
			if i > start {
				emit(dstream.Pair[string, struct{}]{Key: line[start:i]})
			}
			start = i + 1
		}
	}
	if start < len(line) {
		emit(dstream.Pair[string, struct{}]{Key: line[start:]})
	}
}

func encodeWordTotal(dst []byte, t wordTotal) ([]byte, error) {
	dst = strconv.AppendInt(append(appendKey(dst, t.Word), `,"count":`...), t.Count, 10)
	return closeLine(dst, t.TimedOut), nil
}

func decodeWordTotal(line []byte) (string, int64, error) {
	var t struct {
		Key   *string
		Count *tally
	}
	if err := json.Unmarshal(line, &t); err != nil {
		return "", 0, err
	}
	if t.Key == nil || t.Count == nil {
		return "", 0, errors.New(`"key" or "count" is missing`)
	}
	return *t.Key, int64(*t.Count), nil
}
