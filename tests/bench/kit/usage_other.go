//go:build !linux

package kit

// CPUSeconds is measured on Linux only.
func CPUSeconds() float64 { return 0 }

func peakRSS() int64 { return 0 }
