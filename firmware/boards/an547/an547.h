/* Arm's MPS3 AN547 (Corstone-300, one Cortex-M55), as QEMU's mps3-an547 models it. */
#ifndef AN547_H
#define AN547_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define NVIC_ISER(irq) REGISTER(0xE000E100 + (irq) / 32 * 4)
#define NVIC_ISPR(irq) REGISTER(0xE000E200 + (irq) / 32 * 4)
#define ICSR REGISTER(0xE000ED04)
#define CFSR REGISTER(0xE000ED28)
#define HFSR REGISTER(0xE000ED2C)
#define MMFAR REGISTER(0xE000ED34)
#define BFAR REGISTER(0xE000ED38)
#define CPACR REGISTER(0xE000ED88)
#define DCIMVAC REGISTER(0xE000EF5C)

#define CPACR_CP10_CP11 (0xFu << 20)
#define UART0_RECEIVE_IRQ 33
#define I2S_IRQ 50
#define DTCM_END 0x20080000u
#define DDR 0x60000000u
#define DDR_SIZE 0x10000000u /* the maximum size of a job and its arena */
#define EXIT_FAULT 3

static inline void set_cpacr(uint32_t access)
{
    CPACR = access;
    __asm__ volatile("dsb\n isb" ::: "memory");
}

void board_start(void);
_Noreturn void board_exit(int status);

void systick_handler(void);
void uart_handler(void);
void microphone_handler(void);
void fault_handler(void);

#endif
