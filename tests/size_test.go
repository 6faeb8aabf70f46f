package tests

import (
	"os"
	"testing"
)

// sized picks a test's size: the full one only with TRACKSTATE_LONG=1.
func sized[T any](t *testing.T, small, full T) T {
	t.Helper()
	if os.Getenv("TRACKSTATE_LONG") == "1" {
		return full
	}
	t.Log("this is the small version; set TRACKSTATE_LONG=1 for the full one")
	return small
}
