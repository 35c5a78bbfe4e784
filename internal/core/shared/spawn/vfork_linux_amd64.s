#include "go_asm.h"
#include "textflag.h"

#define SYS_rt_sigprocmask 14
#define SYS_clone 56
#define SYS_exit_group 231
#define SIG_SETMASK 2

// func vfork(flags uintptr, first *call, mask *uint64) (pid int)
TEXT ·vfork(SB), NOSPLIT, $0-32
	MOVQ first+8(FP), R12
	MOVQ mask+16(FP), R13

	// Block every signal. The result's slot holds the new mask for now.
	MOVQ $-1, pid+24(FP)
	MOVQ $SIG_SETMASK, DI
	LEAQ pid+24(FP), SI
	MOVQ R13, DX
	MOVQ $8, R10
	MOVQ $SYS_rt_sigprocmask, AX
	SYSCALL

	MOVQ flags+0(FP), DI
	XORQ SI, SI
	XORQ DX, DX
	XORQ R10, R10
	XORQ R8, R8
	MOVQ $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ   child

	MOVQ AX, pid+24(FP)
	MOVQ $SIG_SETMASK, DI
	MOVQ R13, SI
	XORQ DX, DX
	MOVQ $8, R10
	MOVQ $SYS_rt_sigprocmask, AX
	SYSCALL
	RET

child:
	MOVQ call_number(R12), AX
	MOVQ call_args+0(R12), DI
	MOVQ call_args+8(R12), SI
	MOVQ call_args+16(R12), DX
	MOVQ call_args+24(R12), R10
	MOVQ call_args+32(R12), R8
	MOVQ call_args+40(R12), R9
	SYSCALL
	MOVQ  call_result(R12), BX
	MOVQ  AX, (BX)
	MOVQ  call_optional(R12), BX
	MOVQ  call_next(R12), R12
	TESTQ AX, AX
	JGE   child
	TESTQ BX, BX
	JNE   child

exit:
	MOVQ $127, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL
	JMP  exit
