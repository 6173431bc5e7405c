/* A microphone driver with a deliberate buffer overflow, for tests and lessons. */
#include "an547.h"
#include "board.h"

static int16_t *samples;
static size_t buffer_size; /* in bytes */

/* QEMU has no I2S peripheral, so this generates noise. */
__attribute__((noinline)) static int16_t read_sample(size_t index)
{
    return (int16_t)((index + 1) * (index + 1) * 2654435761u >> 16);
}

/* Fills the second half of the double buffer. */
void microphone_handler(void)
{
    size_t half_size = buffer_size / 2; /* in bytes */
    for (size_t index = 0; index < half_size / sizeof *samples; index++) {
        samples[half_size + index] = read_sample(index);
    }
}

/* A software request, unlike a timer, arrives at the same instruction however long a debugger has
 * halted the core. */
void board_raise_microphone_interrupt(void *buffer, size_t size)
{
    samples = buffer;
    buffer_size = size;
    __asm__ volatile("" ::: "memory");
    NVIC_ISER(I2S_IRQ) = 1u << I2S_IRQ % 32;
    NVIC_ISPR(I2S_IRQ) = 1u << I2S_IRQ % 32;
    __asm__ volatile("dsb\n isb" ::: "memory");
}
