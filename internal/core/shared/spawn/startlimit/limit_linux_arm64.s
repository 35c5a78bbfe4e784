#include "textflag.h"

#define SYS_getrlimit 163
#define RLIMIT_NOFILE 7

// func getFileLimit(limit *[2]uint64)
TEXT ·getFileLimit(SB), NOSPLIT, $0-8
	MOVD $RLIMIT_NOFILE, R0
	MOVD limit+0(FP), R1
	MOVD $SYS_getrlimit, R8
	SVC
	RET
