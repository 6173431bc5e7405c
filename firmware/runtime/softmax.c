/* TensorFlow Lite's fixed-point SOFTMAX, with the exponentials looked up. */
#include "kernels.h"
#include "requantize.h"

static int32_t shift_left_saturating(int32_t value, int32_t bits)
{
    return value > INT32_MAX >> bits   ? INT32_MAX
           : value < INT32_MIN >> bits ? INT32_MIN
                                       : value * (1 << bits);
}

/* Returns 1 / x in Q0.31, for x in [1, 2) as an unsigned Q1.31: three Newton steps in Q2.29. */
static int32_t compute_reciprocal(uint32_t x)
{
    const int32_t one = 1 << 29, intercept = 1515870810, slope = -1010580540; /* 48/17, -32/17 */
    int32_t half = (int32_t)(x / 2);
    int32_t estimate = intercept + multiply_high(half, slope);
    for (int step = 0; step < 3; step++) {
        estimate +=
            shift_left_saturating(multiply_high(estimate, one - multiply_high(half, estimate)), 2);
    }
    return shift_left_saturating(estimate, 1);
}

void kernel_softmax(const kernel_call *call)
{
    const pack_softmax *softmax = call->parameters;
    vector_softmax_row row = {call->input, softmax->depth,
                              runtime_at(call->engine, softmax->exponentials), 0};
    for (int32_t index = 0; index < softmax->rows; index++) {
        uint32_t sum = vector_sum_exponentials(&row);
        int32_t headroom = __builtin_clz(sum);
        vector_scale_exponentials(&row, call->output + index * row.depth,
                                  compute_reciprocal(sum << headroom),
                                  min_int32(SOFTMAX_SUM_BITS - headroom + 31 - 8, 32));
        row.input += row.depth;
    }
}
