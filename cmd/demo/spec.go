package main

import (
	"time"

	"github.com/spf13/pflag"
	"github.com/trackstate/trackstate/statespec"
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
