#include <string.h>

#include "requantize.h"
#include "vector.h"

#if !defined(__ARM_FEATURE_MVE)

/* Accumulators are unsigned here so that they wrap on overflow, as Helium's do. */

void vector_convolve(const vector_group *group)
{
    for (int32_t pixel = 0; pixel < 2 * group->pair_count; pixel++) {
        const int8_t *patch = (const int8_t *)group->patches + pixel * group->patch_offset;
        for (int32_t lane = 0; lane < 4; lane++) {
            uint32_t sum = (uint32_t)group->biases[lane];
            for (int32_t start = 0; start < group->length; start += 16) {
                const int8_t *weights = group->weights + 4 * start + 16 * lane;
                for (int32_t index = 0; index < 16; index++) {
                    sum += (uint32_t)(patch[start + index] * weights[index]);
                }
            }
            group->sums[4 * pixel + lane] = (int32_t)sum;
        }
    }
}

void vector_depthwise(const vector_group *group)
{
    const int8_t *const *pointers = group->patches;
    for (int32_t pixel = 0; pixel < 2 * group->pair_count; pixel++) {
        const int8_t *const *taps = pointers + pixel / 2 * 2 * group->length + pixel % 2;
        for (int32_t lane = 0; lane < 8; lane++) {
            uint32_t sum = (uint32_t)group->biases[lane % 2 * 4 + lane / 2];
            for (int32_t tap = 0; tap < group->length; tap++) {
                int8_t weight = group->weights[8 * tap + lane];
                sum += (uint32_t)(taps[2 * tap][group->patch_offset + lane] * weight);
            }
            group->sums[8 * pixel + lane] = (int32_t)sum;
        }
    }
}

void vector_locate_taps(const vector_taps *taps, const int8_t **pointers)
{
    for (int32_t row = 0; row < taps->y.count; row++) {
        int32_t y = taps->y.start + row * taps->y.step;
        for (int32_t column = 0; column < taps->x.count; column++) {
            int32_t x = taps->x.start + column * taps->x.step;
            pointers[2 * (row * taps->x.count + column)] =
                y >= 0 && y < taps->y.limit && x >= 0 && x < taps->x.limit ? taps->input + y + x
                                                                           : taps->padding;
        }
    }
}

void vector_requantize(const vector_rows *rows)
{
    requantize_scalar(rows);
}

void vector_copy(const vector_runs *runs)
{
    for (int32_t row = 0; row < runs->rows; row++) {
        memcpy((int8_t *)runs->destination + row * runs->destination_stride,
               runs->source + row * runs->source_stride, (size_t)runs->run_bytes);
    }
}

void vector_copy_bytes(const vector_runs *runs)
{
    int8_t *destination = runs->destination;
    for (int32_t row = 0; row < runs->rows; row++) {
        destination[row * runs->destination_stride] = runs->source[row * runs->source_stride];
    }
}

void vector_accumulate_max(const vector_runs *runs)
{
    for (int32_t row = 0; row < runs->rows; row++) {
        const int8_t *source = runs->source + row * runs->source_stride;
        int8_t *destination = (int8_t *)runs->destination + row * runs->destination_stride;
        for (int32_t index = 0; index < runs->run_bytes; index++) {
            destination[index] =
                source[index] > destination[index] ? source[index] : destination[index];
        }
    }
}

void vector_accumulate_sum(const vector_runs *runs)
{
    for (int32_t row = 0; row < runs->rows; row++) {
        int32_t *sums = (void *)((int8_t *)runs->destination + row * runs->destination_stride);
        for (int32_t index = 0; index < runs->run_bytes; index++) {
            sums[index] += runs->source[row * runs->source_stride + index];
        }
    }
}

void vector_add(const vector_operands *operands, const int32_t *first_terms,
                const int32_t *second_terms)
{
    for (int32_t index = 0; index < operands->count; index++) {
        operands->sums[index] = first_terms[(uint8_t)operands->first[index]] +
                                second_terms[(uint8_t)operands->second[index]];
    }
}

void vector_multiply(const vector_operands *operands, int32_t first_offset, int32_t second_offset)
{
    for (int32_t index = 0; index < operands->count; index++) {
        operands->sums[index] =
            (operands->first[index] + first_offset) * (operands->second[index] + second_offset);
    }
}

void vector_multiply_matrix(const vector_operands *operands, int32_t first_offset,
                            int32_t second_offset, int32_t depth)
{
    for (int32_t row = 0; row < operands->count; row++) {
        uint32_t sum = 0;
        for (int32_t index = 0; index < depth; index++) {
            sum += (uint32_t)((operands->first[index] + first_offset) *
                              (operands->second[row * depth + index] + second_offset));
        }
        operands->sums[row] = (int32_t)sum;
    }
}

uint32_t vector_sum_exponentials(vector_softmax_row *row)
{
    row->max_code = INT8_MIN;
    for (int32_t index = 0; index < row->depth; index++) {
        row->max_code = row->input[index] > row->max_code ? row->input[index] : row->max_code;
    }
    uint32_t sum = 0;
    for (int32_t index = 0; index < row->depth; index++) {
        uint32_t exponential = (uint32_t)row->exponentials[row->max_code - row->input[index]];
        sum += (exponential + (1 << (SOFTMAX_SUM_BITS - 1))) >> SOFTMAX_SUM_BITS;
    }
    return sum;
}

void vector_scale_exponentials(const vector_softmax_row *row, int8_t *output, int32_t scale,
                               int32_t bits)
{
    for (int32_t index = 0; index < row->depth; index++) {
        int32_t exponential = row->exponentials[row->max_code - row->input[index]];
        /* One bit less than the full shift, so that the last shift can round. */
        int32_t halves = multiply_high(scale, exponential) >> (bits - 1);
        int32_t code = ((halves + 1) >> 1) + INT8_MIN;
        output[index] = (int8_t)(code < INT8_MAX ? code : INT8_MAX);
    }
}

void vector_lookup(int8_t *destination, const int8_t *source, const int8_t *table, int32_t count)
{
    for (int32_t index = 0; index < count; index++) {
        destination[index] = table[(uint8_t)source[index]];
    }
}

#endif
