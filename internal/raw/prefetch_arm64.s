//go:build !purego

#include "textflag.h"

// func prefetch(address, step uintptr)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVD address+0(FP), R0
	MOVD step+8(FP), R1
	PRFM (R0), PLDL1KEEP
	ADD  R1, R0
	PRFM (R0), PLDL1KEEP
	ADD  R1, R0
	PRFM (R0), PLDL1KEEP
	RET
