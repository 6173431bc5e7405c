/* The host port, for debuggers and sanitizers: `firmware JOB > log`. */
#include "board.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void board_use_semihosting(void)
{
}

void board_write(const void *data, size_t size)
{
    fwrite(data, 1, size, stdout);
}

/* Standard C has no non-blocking read, so this port accepts no requests. */
int board_read(void)
{
    return BOARD_NO_BYTE;
}

void board_wait_for_input(void)
{
    fflush(stdout);
}

/* Host timing does not predict timing on a board. */
uint64_t board_get_instruction_count(void)
{
    return 0;
}

uint32_t board_get_milliseconds(void)
{
    return (uint32_t)((uint64_t)clock() * 1000 / CLOCKS_PER_SEC);
}

void board_invalidate_cache(const void *data, size_t size)
{
    (void)data;
    (void)size;
}

void board_inject_fault(board_fault_kind kind)
{
    if (kind != BOARD_NO_FAULT) {
        abort();
    }
}

/* The host has no interrupts. */
void board_raise_microphone_interrupt(void *buffer, size_t size)
{
    (void)buffer;
    (void)size;
    abort();
}

/* The heap block has exactly the file's size, so a sanitizer detects any access past the arena. */
int main(int argc, char **argv)
{
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) {
        fputs("Usage: firmware JOB, where JOB is a readable job file.\n", stderr);
        return EXIT_FAILURE;
    }
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    rewind(file);
    uint8_t *memory = malloc(size);
    int status = memory ? app_main(memory, fread(memory, 1, size, file)) : EXIT_FAILURE;
    free(memory);
    fclose(file);
    return status;
}
