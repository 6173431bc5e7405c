/* The packed model that inspector/target/pack.py writes: little-endian, aligned to 4 bytes.
 *
 * It contains no pointers, so it is position-independent.
 */
#ifndef RUNTIME_PACK_H
#define RUNTIME_PACK_H

#include <stdint.h>

#define PACK_MAGIC "M55PACK"
#define PACK_VERSION 2
#define PACK_MAX_RANK 6

/* An offset into the arena or, with PACK_CONSTANT set, into the pack. */
typedef uint32_t pack_location;
#define PACK_CONSTANT 0x80000000u

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t size;
    uint32_t crc; /* CRC-32 of everything after this field */
    uint32_t model_crc;
    uint32_t arena_size;
    uint32_t layer_count;
    uint32_t output_count;
    pack_location layers, commands;
    pack_location tensors; /* the input, the outputs that a head decodes, then each layer's */
} pack_header;

enum { PACK_INT8, PACK_UINT8, PACK_FLOAT32 };

typedef struct {
    char key[12]; /* "input", "output.1", "op012" */
    pack_location place;
    uint32_t size;
    uint32_t type;
    float scale;
    int32_t zero_point;
    uint32_t rank;
    uint32_t shape[PACK_MAX_RANK];
} pack_tensor;

/* One operator of the model. A RESHAPE has no commands, and a CONCATENATION one for each input. */
typedef struct {
    uint32_t first_command, command_count;
    uint32_t first_tensor, tensor_count;
} pack_layer;

typedef struct {
    uint32_t kernel;
    pack_location input, other, output, scratch, parameters;
} pack_command;

/* The parameters of each kernel. */

enum { PACK_ROUND_DOUBLE, PACK_ROUND_SINGLE, PACK_ROUND_SHIFT };

/* Requantization of accumulators. `shifts_right` guarantees double rounding and every shift < 0. */
typedef struct {
    int32_t zero_point, low, high;
    uint32_t rounding, shifts_right;
} pack_requantization;

#define PACK_LANES 4

typedef struct {
    int32_t multiplier[PACK_LANES], shift[PACK_LANES];
} pack_scales;

typedef struct {
    int32_t height, width, channels;
    int32_t out_height, out_width;
    int32_t taps_y, taps_x, stride_y, stride_x, dilation_y, dilation_x, pad_top, pad_left;
} pack_window;

/* Output channels come in groups: of 4 for a convolution, of 8 for a depthwise one.
 * A bias has the input's zero point folded in, so padding is filled with `pad_code`.
 *
 *               weights                           biases
 * convolution   [group][pitch / 16][4][16]        [group][2][4], the four biases repeated
 * depthwise     [group][tap][8]                   [group][2][4], even channels and then odd
 */
typedef struct {
    pack_window window;
    int32_t out_channels, pad_code;
    int32_t pitch;        /* bytes in one pixel's patch, in whole vectors. Depthwise: taps */
    int32_t block_pixels; /* pixels processed at once; even */
    int32_t is_pointwise; /* convolution only: each patch is one input pixel, so none is gathered */
    pack_location weights, biases, scales;
    pack_requantization codes;
} pack_filter;

typedef struct {
    pack_window window;
    int32_t low, high;
} pack_pool;

/* ADD and SUB look each input up in a table of 256 terms. MUL adds an offset to each input. */
typedef struct {
    int32_t count;
    int32_t offsets[2];
    pack_location terms[2];
    pack_scales scales;
    pack_requantization codes;
} pack_arithmetic;

/* BATCH_MATMUL of [batches][rows][depth] and [batches][products.count][depth]. */
typedef struct {
    int32_t batches, rows, depth;
    pack_arithmetic products;
} pack_matmul;

/* A table has 256 entries, indexed by the input byte as an unsigned value. */
typedef struct {
    int32_t count;
    pack_location table;
} pack_lookup;

typedef struct {
    int32_t count;
    float scale;
    int32_t zero_point, low, high;
} pack_quantize;

/* `exponentials` holds exp(-d) in Q0.31, for d = 0 to 255 LSB below the row's maximum. */
typedef struct {
    int32_t rows, depth;
    pack_location exponentials;
} pack_softmax;

typedef struct {
    int32_t count, source_stride, destination_stride;
} pack_axis;

/* A strided copy of runs of `run_bytes` bytes over `rank` axes, outermost first. */
typedef struct {
    int32_t run_bytes, rank;
    pack_axis axes[PACK_MAX_RANK];
} pack_copy;

/* Output run n comes from the input at offsets[n]. */
typedef struct {
    int32_t run_bytes, count;
    pack_location offsets;
} pack_gather;

typedef struct {
    int32_t count, code;
} pack_fill;

#endif
