/* Kernels share one signature. Their inner loops are in vector.h. */
#ifndef RUNTIME_KERNELS_H
#define RUNTIME_KERNELS_H

#include "runtime.h"

/* A command with its locations resolved to pointers. */
typedef struct {
    const runtime *engine;
    const void *parameters;
    const int8_t *input, *other;
    int8_t *output;
    void *scratch;
} kernel_call;

typedef void kernel(const kernel_call *call);

kernel kernel_convolve, kernel_depthwise, kernel_max_pool, kernel_average_pool;
kernel kernel_add, kernel_multiply, kernel_matmul, kernel_softmax;
kernel kernel_lookup, kernel_dequantize, kernel_quantize;
kernel kernel_copy, kernel_gather, kernel_fill;

static inline int32_t min_int32(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

static inline int32_t max_int32(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

#endif
