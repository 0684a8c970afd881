#include "textflag.h"

TEXT sandbox_check_jump<>(SB),NOSPLIT,$0-0
	JMP	libc_sandbox_check(SB)

GLOBL	·sandboxCheckAddr(SB), RODATA, $8
DATA	·sandboxCheckAddr(SB)/8, $sandbox_check_jump<>(SB)
