/* Element-wise unary operators: activations and type conversions. */
#include "kernels.h"
#include "vector.h"

void kernel_lookup(const kernel_call *call)
{
    const pack_lookup *lookup = call->parameters;
    vector_lookup(call->output, call->input, runtime_at(call->engine, lookup->table),
                  lookup->count);
}

void kernel_dequantize(const kernel_call *call)
{
    const pack_lookup *lookup = call->parameters;
    const float *table = runtime_at(call->engine, lookup->table);
    float *output = (void *)call->output;
    for (int32_t index = 0; index < lookup->count; index++) {
        output[index] = table[(uint8_t)call->input[index]];
    }
}

/* Quantizes float32. Ties round away from zero, and NaN becomes the zero point. */
void kernel_quantize(const kernel_call *call)
{
    const pack_quantize range = *(const pack_quantize *)call->parameters;
    const float *input = (const void *)call->input;
    uint8_t *output = (uint8_t *)call->output;
    float low = (float)(range.low - range.zero_point);
    float high = (float)(range.high - range.zero_point);
    for (int32_t index = 0; index < range.count; index++) {
        float steps = input[index] / range.scale;
        steps = steps >= low ? (steps < high ? steps : high) : steps < low ? low : 0.0f;
        /* Adding 0.5f would round 0.49999997 up. */
        int32_t halves = (int32_t)(steps * 2.0f);
        output[index] = (uint8_t)(halves - halves / 2 + range.zero_point);
    }
}
