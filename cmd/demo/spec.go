package main

import (
	"bufio"
	"bytes"
	"fmt"
	"iter"
	"math"
	"os"
	"time"

	"github.com/spf13/pflag"
	"github.com/trackstate/trackstate/statespec"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// specFlags has the flags that set a StateSpec.
type specFlags struct {
	timeout time.Duration
	prompt  bool
	initial string
}

func (s *specFlags) register(fs *pflag.FlagSet) {
	fs.DurationVar(&s.timeout, "timeout", 0, "remove a key that has been idle for longer than this; its last line has \"timed_out\":true")
	fs.BoolVar(&s.prompt, "prompt-timeouts", false, "time keys out in every batch, not only in checkpoint batches")
	fs.StringVar(&s.initial, "initial-state", "", "start a new job from `FILE`, which holds what --final prints")
}

// configure names a spec after the command and applies the flags to it. decode
// reads one line of an initial state.
func configure[V, S, E any](
	j *job, s *specFlags, in *input, spec statespec.Spec[string, V, S, E], decode func(line []byte) (string, S, error),
) (statespec.Spec[string, V, S, E], error) {
	spec = spec.Name(j.name)
	if j.flags.Changed("timeout") {
		spec = spec.Timeout(s.timeout)
		if in.isBounded() {
			j.say("warning: --timeout measures batch time, which moves by one --batch-interval for each batch of this input, " +
				"whatever times its records hold")
		}
	}
	if s.prompt {
		if !j.flags.Changed("timeout") {
			return spec, usagef("--prompt-timeouts needs --timeout")
		}
		spec = spec.PromptTimeouts()
	}
	if j.flags.Changed("initial-state") {
		spec = spec.InitialStateFrom(readInitial(s.initial, decode))
	}
	return spec, nil
}

// readInitial reads a file of JSON Lines as an editor or a shell may have saved
// it: with a byte order mark, in UTF-16, with any line ending or blank lines.
func readInitial[S any](path string, decode func([]byte) (string, S, error)) iter.Seq2[statespec.Initial[string, S], error] {
	return func(yield func(statespec.Initial[string, S], error) bool) {
		var entry statespec.Initial[string, S]
		f, err := os.Open(path)
		if err != nil {
			yield(entry, err)
			return
		}
		defer f.Close()
		lines := bufio.NewScanner(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, math.MaxInt32)
		for n := 1; lines.Scan(); n++ {
			for line := range bytes.SplitSeq(lines.Bytes(), []byte("\r")) {
				if len(bytes.TrimSpace(line)) == 0 {
					continue
				}
				if entry.Key, entry.State, err = decode(line); err != nil {
					err = fmt.Errorf("%s line %d: %w; want a line as --final prints it", path, n, err)
				}
				if !yield(entry, err) || err != nil {
					return
				}
			}
		}
		if err := lines.Err(); err != nil {
			yield(entry, err)
		}
	}
}
