/* The vector table and the reset handler. */
#include <string.h>

#include "an547.h"
#include "board.h"

extern uint8_t data_load[], data_start[], data_end[], bss_start[], bss_end[];
extern uint8_t stack_limit[], stack_top[];

_Noreturn void reset_handler(void)
{
    /* Enable the coprocessors first, because memcpy and memset use Helium. */
    set_cpacr(CPACR_CP10_CP11);
    __asm__ volatile("msr msplim, %0" ::"r"(stack_limit));
    memcpy(data_start, data_load, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    board_start();
    board_exit(app_main((uint8_t *)DDR, DDR_SIZE));
}

/* Configurable faults are left disabled, so every one of them arrives as a HardFault. */
__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*unused[11])(void);
    void (*systick)(void), (*interrupts[I2S_IRQ + 1])(void);
} vectors = {
    .stack = stack_top,
    .reset = reset_handler,
    .nmi = fault_handler,
    .hard_fault = fault_handler,
    .systick = systick_handler,
    .interrupts = {[UART0_RECEIVE_IRQ] = uart_handler, [I2S_IRQ] = microphone_handler},
};
