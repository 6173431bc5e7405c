/* The hardware abstraction layer. A port implements the `board_` functions. */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BOARD_NO_BYTE (-1)

/* The fault registers and the exception frame. `stacked` is false if stacking failed. */
typedef struct {
    uint32_t cfsr, hfsr, mmfar, bfar, exc_return, sp;
    bool stacked;
    uint32_t frame[8]; /* r0, r1, r2, r3, r12, lr, pc, xpsr */
} board_fault;

typedef enum {
    BOARD_NO_FAULT,
    BOARD_FAULT_COPROCESSOR, /* a Helium instruction while CPACR disables CP10 and CP11 */
    BOARD_FAULT_BUS,         /* a write just past the end of DTCM */
    BOARD_FAULT_STACK,       /* recursion across MSPLIM */
} board_fault_kind;

/* Redirects output from the UART to semihosting. Input stays on the UART. */
void board_use_semihosting(void);
void board_write(const void *data, size_t size);

/* Returns the next received byte, or BOARD_NO_BYTE. Does not block. */
int board_read(void);
/* Sleeps until a byte arrives, or for about a millisecond. */
void board_wait_for_input(void);

/* Returns the instructions executed since reset; QEMU does not model cycles. */
uint64_t board_get_instruction_count(void);
uint32_t board_get_milliseconds(void);

/* Invalidates the data cache for memory that a loader or a DMA engine has written. */
void board_invalidate_cache(const void *data, size_t size);

/* Triggers a real CPU fault, for tests and lessons. */
void board_inject_fault(board_fault_kind kind);
/* Runs an interrupt handler that writes `size / 2` bytes past the end of `buffer`, for tests and
 * lessons. */
void board_raise_microphone_interrupt(void *buffer, size_t size);

/* Entry points that the board calls. `memory` starts with an app_job. */
int app_main(uint8_t *memory, size_t size);
void app_report_fault(const board_fault *fault);

#endif
