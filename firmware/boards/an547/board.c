/* The CMSDK UART, semihosting and the SysTick clock. */
#include "board.h"

#include "an547.h"

#define UART_DATA REGISTER(0x49303000)
#define UART_STATE REGISTER(0x49303004)
#define UART_CONTROL REGISTER(0x49303008)
#define UART_INTERRUPT_CLEAR REGISTER(0x4930300C)
#define UART_DIVIDER REGISTER(0x49303010)

enum { TRANSMIT_FULL = 1, RECEIVE_FULL = 2 };
enum { TRANSMIT = 1, RECEIVE = 2, RECEIVE_INTERRUPT = 8 };
enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_EXIT_EXTENDED = 0x20 };

#define UART_CLOCK_HZ 25000000
#define TICKS_PER_MILLISECOND 32000u
#define SYSTICK_PENDING (1u << 26)
#define CACHE_LINE_BYTES 32u

static volatile uint32_t milliseconds;
static bool semihosting_enabled;
static uint32_t console_handle;

static uint32_t call_semihosting(uint32_t operation, const uint32_t *arguments)
{
    register uint32_t r0 __asm__("r0") = operation;
    register const uint32_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

void board_start(void)
{
    UART_DIVIDER = UART_CLOCK_HZ / 115200;
    UART_CONTROL = TRANSMIT | RECEIVE | RECEIVE_INTERRUPT;
    NVIC_ISER(UART0_RECEIVE_IRQ) = 1u << UART0_RECEIVE_IRQ % 32;
    SYST_RVR = TICKS_PER_MILLISECOND - 1;
    SYST_CVR = 0;
    SYST_CSR = 7; /* ENABLE | TICKINT | CLKSOURCE (processor clock) */
}

_Noreturn void board_exit(int status)
{
    const uint32_t application_exit = 0x20026;
    while (UART_STATE & TRANSMIT_FULL) {
    }
    for (;;) {
        call_semihosting(SYS_EXIT_EXTENDED, (uint32_t[]){application_exit, (uint32_t)status});
    }
}

void board_use_semihosting(void)
{
    const uint32_t mode_write = 4;
    console_handle = call_semihosting(SYS_OPEN, (uint32_t[]){(uint32_t)":tt", mode_write, 3});
    semihosting_enabled = true;
}

void board_write(const void *data, size_t size)
{
    const uint8_t *end = (const uint8_t *)data + size;
    while (size && semihosting_enabled) {
        size =
            call_semihosting(SYS_WRITE, (uint32_t[]){console_handle, (uint32_t)(end - size), size});
    }
    for (; size; size--) {
        while (UART_STATE & TRANSMIT_FULL) {
        }
        UART_DATA = *(end - size);
    }
}

int board_read(void)
{
    return UART_STATE & RECEIVE_FULL ? (int)(UART_DATA & 0xFF) : BOARD_NO_BYTE;
}

/* The interrupt only wakes `board_wait_for_input`; the byte stays in the UART for `board_read`. */
void uart_handler(void)
{
    UART_INTERRUPT_CLEAR = RECEIVE;
}

void board_wait_for_input(void)
{
    /* Mask interrupts, so that a byte arriving between the test and WFI still wakes the core. */
    __asm__ volatile("cpsid i" ::: "memory");
    if (!(UART_STATE & RECEIVE_FULL)) {
        __asm__ volatile("wfi");
    }
    __asm__ volatile("cpsie i" ::: "memory");
}

void systick_handler(void)
{
    milliseconds++;
}

uint32_t board_get_milliseconds(void)
{
    return milliseconds;
}

/* With `-icount shift=0` an instruction takes 1 ns, so a SysTick tick is 31.25 instructions. */
uint64_t board_get_instruction_count(void)
{
    uint32_t elapsed_ms, remaining_ticks;
    do {
        elapsed_ms = milliseconds;
        remaining_ticks = SYST_CVR;
    } while (remaining_ticks == 0 || ICSR & SYSTICK_PENDING || elapsed_ms != milliseconds);
    return (uint64_t)elapsed_ms * 1000000 + (TICKS_PER_MILLISECOND - remaining_ticks) * 125 / 4;
}

void board_invalidate_cache(const void *data, size_t size)
{
    uint32_t start = (uint32_t)data;
    for (uint32_t line = start & ~(CACHE_LINE_BYTES - 1); line < start + size;
         line += CACHE_LINE_BYTES) {
        DCIMVAC = line;
    }
    __asm__ volatile("dsb" ::: "memory");
}
