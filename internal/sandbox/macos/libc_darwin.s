#include "textflag.h"

TEXT sandbox_check_jump<>(SB),NOSPLIT,$0-0
	JMP	libc_sandbox_check(SB)

GLOBL	·sandboxCheckAddr(SB), RODATA, $8
DATA	·sandboxCheckAddr(SB)/8, $sandbox_check_jump<>(SB)

TEXT proc_pidinfo_jump<>(SB),NOSPLIT,$0-0
	JMP	libc_proc_pidinfo(SB)

GLOBL	·pidInfoAddr(SB), RODATA, $8
DATA	·pidInfoAddr(SB)/8, $proc_pidinfo_jump<>(SB)

TEXT proc_pidfdinfo_jump<>(SB),NOSPLIT,$0-0
	JMP	libc_proc_pidfdinfo(SB)

GLOBL	·pidFDInfoAddr(SB), RODATA, $8
DATA	·pidFDInfoAddr(SB)/8, $proc_pidfdinfo_jump<>(SB)

TEXT proc_pid_rusage_jump<>(SB),NOSPLIT,$0-0
	JMP	libc_proc_pid_rusage(SB)

GLOBL	·pidRusageAddr(SB), RODATA, $8
DATA	·pidRusageAddr(SB)/8, $proc_pid_rusage_jump<>(SB)
