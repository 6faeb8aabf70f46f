//go:build !amd64 && !arm64 && !purego

package raw

func prefetch(_, _ uintptr) {}
