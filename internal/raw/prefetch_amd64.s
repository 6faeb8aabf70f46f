//go:build !purego

#include "textflag.h"

// func prefetch(address, step uintptr)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ       address+0(FP), AX
	MOVQ       step+8(FP), BX
	PREFETCHT0 (AX)
	PREFETCHT0 (AX)(BX*1)
	PREFETCHT0 (AX)(BX*2)
	RET
