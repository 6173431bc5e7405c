/* Convolutions, plain and depthwise. FULLY_CONNECTED is packed as a 1×1 convolution.
 *
 * A convolution gathers the patches of a block of pixels contiguously (im2col). A depthwise one
 * uses each input byte too few times to repay that copy, and builds a table of pointers to the taps
 * instead. Each group of output channels then processes the whole block, so its weights are fetched
 * once per block.
 * Scratch memory holds the block's accumulators, and then its patches, or one pixel of padding and
 * the pointers. A vector load may read up to 15 bytes past the last patch or pixel. The arena
 * includes them, and they never affect an output.
 */
#include <stdbool.h>
#include <string.h>

#include "kernels.h"
#include "requantize.h"

#define DEPTHWISE_LANES 8

/* Gathers the patch of a pixel whose window is dilated or crosses the border. */
static void gather_padded_patch(const pack_filter *filter, const int8_t *input, int32_t top,
                                int32_t left, int8_t *patch)
{
    const pack_window *window = &filter->window;
    int32_t channels = window->channels, step = window->dilation_x;
    int32_t first = max_int32(0, (step - 1 - left) / step);
    int32_t end = min_int32(window->taps_x, (window->width - left + step - 1) / step);
    memset(patch, filter->pad_code, (size_t)filter->pitch);
    int32_t row_step = window->dilation_y, row_bytes = window->width * channels;
    int32_t first_row = max_int32(0, (row_step - 1 - top) / row_step);
    int32_t end_row = min_int32(window->taps_y, (window->height - top + row_step - 1) / row_step);
    if (first_row >= end_row) {
        return;
    }
    /* Without dilation, the taps of a row are one run. */
    int32_t run_taps = step == 1 ? end - first : 1;
    for (int32_t tap = first; tap < end; tap += run_taps) {
        vector_copy(&(vector_runs){
            input + (top + first_row * row_step) * row_bytes + (left + tap * step) * channels,
            row_step * row_bytes, patch + (first_row * window->taps_x + tap) * channels,
            window->taps_x * channels, end_row - first_row, run_taps * channels});
    }
}

static void gather_patches(const pack_filter *filter, const int8_t *input, int32_t pixel,
                           int32_t count, int8_t *patch)
{
    const pack_window *window = &filter->window;
    int32_t row_stride = window->width * window->channels;
    int32_t run_bytes = window->taps_x * window->channels;
    int32_t last_top = window->height - 1 - (window->taps_y - 1) * window->dilation_y;
    int32_t last_left = window->dilation_x == 1 ? window->width - window->taps_x : -1;
    while (count > 0) {
        int32_t column = pixel % window->out_width;
        int32_t top = pixel / window->out_width * window->stride_y - window->pad_top;
        int32_t left = column * window->stride_x - window->pad_left;
        int32_t pixel_count = 1;
        if (top < 0 || top > last_top || left < 0 || left > last_left) {
            gather_padded_patch(filter, input, top, left, patch);
        } else {
            /* Adjacent pixels whose windows need no padding are copied together, row by row. */
            pixel_count = min_int32(min_int32(count, window->out_width - column),
                                    (last_left - left) / window->stride_x + 1);
            vector_runs runs = {NULL, window->stride_x * window->channels, NULL, filter->pitch,
                                pixel_count, run_bytes};
            for (int32_t tap = 0; tap < window->taps_y; tap++) {
                int32_t y = top + tap * window->dilation_y;
                runs.source = input + y * row_stride + left * window->channels;
                runs.destination = patch + tap * run_bytes;
                vector_copy(&runs);
            }
        }
        patch += pixel_count * filter->pitch;
        pixel += pixel_count;
        count -= pixel_count;
    }
}

/* Writes the pointers of adjacent pairs of pixels whose windows need no padding. */
__attribute__((noinline)) static void locate_interior_taps(const pack_filter *filter,
                                                           const int8_t *corner,
                                                           int32_t pair_count, const int8_t **taps)
{
    const pack_window *window = &filter->window;
    int32_t step = window->stride_x * window->channels, pair_stride = 2 * filter->pitch;
    for (int32_t tap_y = 0; tap_y < window->taps_y; tap_y++) {
        int32_t row_start = tap_y * window->dilation_y * window->width;
        for (int32_t tap_x = 0; tap_x < window->taps_x; tap_x++, taps += 2) {
            const int8_t *tap =
                corner + (row_start + tap_x * window->dilation_x) * window->channels;
            const int8_t **pair = taps;
            int32_t remaining_count = pair_count;
            do {
                pair[0] = tap;
                pair[1] = tap + step;
                tap += 2 * step;
                pair += pair_stride;
            } while (--remaining_count);
        }
    }
}

/* Fills `table`, [pair][tap][2], for `count` pixels from `pixel`. */
static void locate_taps(const pack_filter *filter, const int8_t *input, int32_t pixel,
                        int32_t count, const int8_t *padding, const int8_t **table)
{
    const pack_window *window = &filter->window;
    int32_t last_top = window->height - 1 - (window->taps_y - 1) * window->dilation_y;
    int32_t last_left = window->width - 1 - (window->taps_x - 1) * window->dilation_x;
    int32_t channels = window->channels, row_bytes = window->width * channels;
    vector_taps border = {
        .input = input,
        .padding = padding,
        .x = {0, window->dilation_x * channels, window->taps_x, row_bytes},
        .y = {0, window->dilation_y * row_bytes, window->taps_y, window->height * row_bytes},
    };
    for (int32_t index = 0; index < count;) {
        int32_t column = (pixel + index) % window->out_width;
        int32_t top = (pixel + index) / window->out_width * window->stride_y - window->pad_top;
        int32_t left = column * window->stride_x - window->pad_left;
        int32_t row_end = min_int32(count, index + window->out_width - column);
        bool is_interior_row = top >= 0 && top <= last_top;
        border.y.start = top * row_bytes;
        while (index < row_end) {
            const int8_t **taps = table + (index & ~1) * filter->pitch + (index & 1);
            int32_t pixel_count = 0;
            if (!(index & 1) && is_interior_row && left >= 0) {
                pixel_count =
                    min_int32(row_end - index, (last_left - left) / window->stride_x + 1) & ~1;
            }
            if (pixel_count > 2) { /* one pair does not repay the call */
                locate_interior_taps(filter, input + border.y.start + left * channels,
                                     pixel_count / 2, taps);
            } else {
                pixel_count = 1;
                border.x.start = left * channels;
                vector_locate_taps(&border, taps);
            }
            index += pixel_count;
            left += pixel_count * window->stride_x;
        }
    }
    for (int32_t tap = 0; count == 1 && tap < filter->pitch; tap++) {
        table[2 * tap + 1] = table[2 * tap];
    }
}

/* `count` is even, or 1. A single pixel is paired with itself. */
static inline void filter_block(const kernel_call *call, bool depthwise, const void *patches,
                                int32_t count, int8_t *output)
{
    const pack_filter *filter = call->parameters;
    int32_t lanes = depthwise ? DEPTHWISE_LANES : PACK_LANES;
    vector_group group = {
        .patches = patches,
        .patch_offset = count == 1             ? 0
                        : filter->is_pointwise ? filter->window.channels
                                               : filter->pitch,
        .pair_count = (count + 1) / 2,
        .weights = runtime_at(call->engine, filter->weights),
        .biases = runtime_at(call->engine, filter->biases),
        .sums = call->scratch,
        .length = filter->pitch,
    };
    vector_rows rows = {
        .sums_stride = lanes * (int32_t)sizeof(int32_t),
        .output_stride = filter->out_channels,
        .rows = count,
        .scales = runtime_at(call->engine, filter->scales),
        .codes = &filter->codes,
    };
    for (int32_t channel = 0; channel < filter->out_channels; channel += PACK_LANES) {
        if (channel % lanes == 0) {
            if (depthwise) {
                group.patch_offset = channel;
                vector_depthwise(&group);
            } else {
                vector_convolve(&group);
            }
            group.weights += lanes * group.length;
            group.biases += 8;
        }
        rows.sums = group.sums + channel % lanes;
        rows.output = output + channel;
        rows.lanes = min_int32(PACK_LANES, filter->out_channels - channel);
        requantize(&rows);
        rows.scales++;
    }
}

static int32_t count_block_pixels(const pack_filter *filter, int32_t remaining_count)
{
    return max_int32(1, min_int32(filter->block_pixels, remaining_count) & ~1);
}

__attribute__((flatten)) void kernel_convolve(const kernel_call *call)
{
    const pack_filter *filter = call->parameters;
    int32_t pixels = filter->window.out_height * filter->window.out_width;
    int8_t *gathered = (int8_t *)((int32_t *)call->scratch + filter->block_pixels * PACK_LANES);
    for (int32_t pixel = 0, count; pixel < pixels; pixel += count) {
        count = count_block_pixels(filter, pixels - pixel);
        const int8_t *patches = gathered;
        if (filter->is_pointwise) {
            patches = call->input + pixel * filter->window.channels;
        } else {
            gather_patches(filter, call->input, pixel, count, gathered);
        }
        filter_block(call, false, patches, count, call->output + pixel * filter->out_channels);
    }
}

__attribute__((flatten)) void kernel_depthwise(const kernel_call *call)
{
    const pack_filter *filter = call->parameters;
    int32_t pixels = filter->window.out_height * filter->window.out_width;
    int32_t padding_bytes = (filter->out_channels + DEPTHWISE_LANES - 1) & -DEPTHWISE_LANES;
    int8_t *padding = (int8_t *)((int32_t *)call->scratch + filter->block_pixels * DEPTHWISE_LANES);
    const int8_t **table = (void *)(padding + padding_bytes);
    memset(padding, filter->pad_code, (size_t)padding_bytes);
    for (int32_t pixel = 0, count; pixel < pixels; pixel += count) {
        count = count_block_pixels(filter, pixels - pixel);
        locate_taps(filter, call->input, pixel, count, padding, table);
        filter_block(call, true, table, count, call->output + pixel * filter->out_channels);
    }
}
