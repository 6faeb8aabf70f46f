package scheduler

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/trackstate/trackstate/staterdd"
)

// ErrPanic is in the error of a run that a panic stopped. If the panic's value
// was an error, errors.Is finds that too.
var ErrPanic = errors.New("panic")

// errGoexit is for runtime.Goexit, which is what t.Fatal does in a test.
var errGoexit = errors.New("a function ended its goroutine instead of returning")

// abort carries an error up through code that has no error result.
type abort struct{ err error }

func (a abort) Error() string { return a.err.Error() }

// Abort makes the enclosing [Guard] return err. It does not return.
func Abort(err error) { panic(abort{err}) }

// Guard calls fn, and turns a panic into an error that names its line.
func Guard(fn func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case abort:
			err = value.err
		case staterdd.Fault:
			err = value.Err
		case error:
			err = fmt.Errorf("%w at %s: %w", ErrPanic, panicSite(), value)
		default:
			err = fmt.Errorf("%w at %s: %v", ErrPanic, panicSite(), value)
		}
	}()
	return fn()
}

// panicSite returns the innermost line of the panicking stack that is neither
// the runtime's nor one of the state handles, which panic for their caller.
func panicSite() string {
	var pcs [32]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	for {
		frame, more := frames.Next()
		relays := strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/") ||
			strings.Contains(frame.Function, "/trackstate/internal/mapping.") ||
			strings.Contains(frame.Function, "/trackstate/statespec.")
		if !relays || !more {
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		}
	}
}
