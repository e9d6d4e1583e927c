/* Start-up and the interrupt's entry. PicoRV32 has interrupt instructions of its own. */
#define RETIRQ .insn r CUSTOM_0, 0, 2, x0, x0, x0
#define MASKIRQ(mask) .insn r CUSTOM_0, 0, 3, x0, mask, x0
#define CALLER_SAVED ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7

.macro each_saved instruction
    .set slot, 0
    .irp register, CALLER_SAVED
    \instruction \register, slot(sp)
    .set slot, slot + 4
    .endr
.endm

    .section .vectors, "ax"
    .option norelax
    .global start, unmask_interrupt
start:
    j reset

    .balign 16
    addi sp, sp, -64
    each_saved sw
    call on_interrupt
    each_saved lw
    addi sp, sp, 64
    RETIRQ

reset:
    la sp, stack_top
    la t0, bss_start
    la t1, bss_end
1:  bgeu t0, t1, 2f
    sw zero, (t0)
    addi t0, t0, 4
    j 1b
2:  call main
3:  j 3b

/* void unmask_interrupt(int line) */
unmask_interrupt:
    li t0, 1
    sll t0, t0, a0
    not t0, t0
    MASKIRQ(t0)
    ret
