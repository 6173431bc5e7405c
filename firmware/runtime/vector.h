/* The inner loops. vector_helium.S and vector_plain.c implement them with identical results.
 *
 * The assembly loads each struct with one instruction, so the order of fields matters.
 * Every count is at least 1.
 */
#ifndef RUNTIME_VECTOR_H
#define RUNTIME_VECTOR_H

#include "pack.h"

/* One group of output channels for `pair_count` pairs of pixels. */
typedef struct {
    const void *patches;  /* convolution: input bytes. Depthwise: pointers, [pair][tap][2] */
    int32_t patch_offset; /* convolution: bytes between patches. Depthwise: the first channel */
    int32_t pair_count;
    const int8_t *weights;
    const int32_t *biases;
    int32_t *sums;
    int32_t length; /* convolution: bytes in a patch, in whole vectors. Depthwise: taps */
} vector_group;

void vector_convolve(const vector_group *group);  /* sums: [pixel][4] */
void vector_depthwise(const vector_group *group); /* sums: [pixel][8] */

/* The taps of a window along one axis, as byte offsets. One outside [0, limit) is padding. */
typedef struct {
    int32_t start, step, count, limit;
} vector_tap_axis;

typedef struct {
    const int8_t *input, *padding;
    vector_tap_axis x, y;
} vector_taps;

/* Writes a pointer to each tap, or to `padding`, into every second element of `pointers`. */
void vector_locate_taps(const vector_taps *taps, const int8_t **pointers);

/* `rows` rows of up to PACK_LANES sums. Strides are in bytes; `sums_stride` is 16 or 32. */
typedef struct {
    const int32_t *sums;
    int32_t sums_stride;
    int8_t *output;
    int32_t output_stride, rows, lanes;
    const pack_scales *scales;
    const pack_requantization *codes;
} vector_rows;

/* Requires `codes->shifts_right`; `requantize` has no such precondition. */
void vector_requantize(const vector_rows *rows);

/* `rows` runs of `run_bytes` bytes each. */
typedef struct {
    const int8_t *source;
    int32_t source_stride;
    void *destination;
    int32_t destination_stride, rows, run_bytes;
} vector_runs;

void vector_copy(const vector_runs *runs);
/* The same for runs of one byte. */
void vector_copy_bytes(const vector_runs *runs);
/* Replaces each destination byte with the maximum of itself and the source byte. */
void vector_accumulate_max(const vector_runs *runs);
/* Adds each source byte to the int32 at the same index of the destination. */
void vector_accumulate_sum(const vector_runs *runs);

typedef struct {
    const int8_t *first, *second;
    int32_t *sums;
    int32_t count;
} vector_operands;

void vector_add(const vector_operands *operands, const int32_t *first_terms,
                const int32_t *second_terms);
void vector_multiply(const vector_operands *operands, int32_t first_offset, int32_t second_offset);
/* sums[n] is the dot product of `first` and row n of `second`. Both have `depth` bytes. */
void vector_multiply_matrix(const vector_operands *operands, int32_t first_offset,
                            int32_t second_offset, int32_t depth);

#define SOFTMAX_SUM_BITS 12 /* integer bits in a row's sum of exponentials */

/* One row of a SOFTMAX. The exponential of an input code is exponentials[max_code - code]. */
typedef struct {
    const int8_t *input;
    int32_t depth;
    const int32_t *exponentials;
    int32_t max_code;
} vector_softmax_row;

/* Sets `row->max_code`, and returns the sum of the exponentials. */
uint32_t vector_sum_exponentials(vector_softmax_row *row);
/* Multiplies each exponential by `scale` in Q0.31, and shifts it right by `bits`, 1 to 32. */
void vector_scale_exponentials(const vector_softmax_row *row, int8_t *output, int32_t scale,
                               int32_t bits);

void vector_lookup(int8_t *destination, const int8_t *source, const int8_t *table, int32_t count);

#endif
