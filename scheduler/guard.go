package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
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
// the runtime's nor within a state handle, which panics for its caller.
func panicSite() (site string) {
	var pcs [32]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		_, inDStream, _ := strings.Cut(frame.Function, "/trackstate/dstream.")
		if isHandleMethod(inDStream) {
			site = "" // what it called is its own affair
			continue
		}
		if strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/") ||
			strings.Contains(frame.Function, "/trackstate/internal/mapping.") ||
			strings.Contains(frame.Function, "/trackstate/statespec.") {
			continue
		}
		site = cmp.Or(site, fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line))
		if inDStream == "" {
			break
		}
	}
	return site
}

// isHandleMethod reports whether a function of package dstream, named as in a
// stack trace, is a method of a type that users' functions are given.
func isHandleMethod(function string) bool {
	receiver, _, _ := strings.Cut(strings.TrimPrefix(function, "(*"), "[")
	return slices.Contains([]string{"Handle", "ListState", "MapState", "StateList", "StateMap"}, receiver)
}
