/* Fixed-point requantization from int32 accumulators to int8. */
#ifndef RUNTIME_REQUANTIZE_H
#define RUNTIME_REQUANTIZE_H

#include "vector.h"

/* Returns a × b / 2^31, with ties rounded up. */
static inline int32_t multiply_high(int32_t a, int32_t b)
{
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

/* Returns value / 2^bits, with ties rounded away from zero. `bits` is at most 31. */
static inline int32_t shift_right_rounding(int32_t value, int32_t bits)
{
    int32_t mask = (int32_t)((1u << bits) - 1);
    return (value >> bits) + ((value & mask) > (mask >> 1) + (value < 0));
}

/* The scalar implementation, which supports every rounding mode and shift. */
void requantize_scalar(const vector_rows *rows);

static inline void requantize(const vector_rows *rows)
{
    if (rows->codes->shifts_right) {
        vector_requantize(rows);
    } else {
        requantize_scalar(rows);
    }
}

#endif
