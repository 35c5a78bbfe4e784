#include "go_asm.h"
#include "textflag.h"

#define SYS_exit_group 94
#define SYS_rt_sigprocmask 135
#define SYS_clone 220
#define SIG_SETMASK 2

// func vfork(flags uintptr, first *call, mask *uint64) (pid int)
TEXT ·vfork(SB), NOSPLIT, $0-32
	MOVD first+8(FP), R9
	MOVD mask+16(FP), R10

	// Block every signal. The result's slot holds the new mask for now.
	MOVD $-1, R0
	MOVD R0, pid+24(FP)
	MOVD $SIG_SETMASK, R0
	MOVD $pid+24(FP), R1
	MOVD R10, R2
	MOVD $8, R3
	MOVD $SYS_rt_sigprocmask, R8
	SVC

	MOVD flags+0(FP), R0
	MOVD ZR, R1
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ  R0, child

	MOVD R0, pid+24(FP)
	MOVD $SIG_SETMASK, R0
	MOVD R10, R1
	MOVD ZR, R2
	MOVD $8, R3
	MOVD $SYS_rt_sigprocmask, R8
	SVC
	RET

child:
	MOVD call_number(R9), R8
	MOVD call_args+0(R9), R0
	MOVD call_args+8(R9), R1
	MOVD call_args+16(R9), R2
	MOVD call_args+24(R9), R3
	MOVD call_args+32(R9), R4
	MOVD call_args+40(R9), R5
	SVC
	MOVD call_result(R9), R11
	MOVD R0, (R11)
	MOVD call_optional(R9), R11
	MOVD call_next(R9), R9
	TBZ  $63, R0, child
	CBNZ R11, child

exit:
	MOVD $127, R0
	MOVD $SYS_exit_group, R8
	SVC
	B    exit
