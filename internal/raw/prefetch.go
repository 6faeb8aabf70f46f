//go:build (amd64 || arm64) && !purego

package raw

// prefetch has the processor start loading three addresses, a step apart. Unlike
// a load it holds nothing up, and it is harmless at any address.
func prefetch(address, step uintptr)
