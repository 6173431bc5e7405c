/* The fault handler, and three injectable CPU faults. */
#include <string.h>

#include "an547.h"
#include "board.h"

#define CFSR_STACKING_ERRORS (1u << 4 | 1u << 12)

extern uint32_t stack_limit[];

__attribute__((used)) static _Noreturn void report_fault(const uint32_t *frame, uint32_t exc_return)
{
    set_cpacr(CPACR_CP10_CP11);
    board_fault fault = {CFSR, HFSR, MMFAR, BFAR, exc_return, (uint32_t)frame, false, {0}};
    /* If the exception frame does not fit, SP is left at the limit and no frame is written. */
    fault.stacked = frame != stack_limit && !(fault.cfsr & CFSR_STACKING_ERRORS);
    if (fault.stacked) {
        memcpy(fault.frame, frame, sizeof fault.frame);
    }
    app_report_fault(&fault);
    board_exit(EXIT_FAULT);
}

/* Clears MSPLIM first: the linker script reserves stack below the limit for report_fault. */
__attribute__((naked)) void fault_handler(void)
{
    __asm__("movs  r0, #0\n"
            "msr   msplim, r0\n"
            "tst   lr, #4\n"
            "ite   eq\n"
            "mrseq r0, msp\n"
            "mrsne r0, psp\n"
            "mov   r1, lr\n"
            "b     report_fault\n");
}

__attribute__((noipa)) static void use_helium_while_disabled(void)
{
    set_cpacr(0);
#if defined(__ARM_FEATURE_MVE)
    __asm__ volatile("vadd.i8 q0, q0, q0" ::: "q0");
#else
    __asm__ volatile("vadd.f32 s0, s0, s0" ::: "s0");
#endif
}

__attribute__((noipa)) static void write_past_dtcm(void)
{
    REGISTER(DTCM_END) = 0;
}

__attribute__((noipa)) static uint32_t overflow_stack(uint32_t depth)
{
    volatile uint32_t locals[1024];
    locals[0] = depth;
    return depth ? overflow_stack(depth - 1) + locals[0] : 0;
}

void board_inject_fault(board_fault_kind kind)
{
    if (kind == BOARD_FAULT_COPROCESSOR) {
        use_helium_while_disabled();
    } else if (kind == BOARD_FAULT_BUS) {
        write_past_dtcm();
    } else if (kind == BOARD_FAULT_STACK) {
        overflow_stack(1000);
    }
}
