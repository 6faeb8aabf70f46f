// Package probe lets the test harness turn on checks that are too slow for
// production, without a public option for them.
package probe

import "context"

type key struct{}

// On returns a context under which a job runs the checks.
func On(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// IsOn reports whether ctx comes from On.
func IsOn(ctx context.Context) bool { return ctx.Value(key{}) != nil }
