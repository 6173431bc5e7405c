/* MAX_POOL_2D and AVERAGE_POOL_2D. Both exclude padding from the window. */
#include <string.h>

#include "kernels.h"
#include "vector.h"

#define CHUNK_SIZE 64 /* sums held on the stack at once */

/* One pixel's window, clipped to the input. */
typedef struct {
    const int8_t *corner;
    int32_t rows, columns;
} window_region;

static window_region clip_window(const kernel_call *call, const pack_window *window, int32_t pixel)
{
    int32_t top = pixel / window->out_width * window->stride_y - window->pad_top;
    int32_t left = pixel % window->out_width * window->stride_x - window->pad_left;
    int32_t y = max_int32(top, 0), x = max_int32(left, 0);
    return (window_region){call->input + (y * window->width + x) * window->channels,
                           min_int32(top + window->taps_y, window->height) - y,
                           min_int32(left + window->taps_x, window->width) - x};
}

void kernel_max_pool(const kernel_call *call)
{
    const pack_pool *pool = call->parameters;
    const pack_window *window = &pool->window;
    int32_t channels = window->channels, pixels = window->out_height * window->out_width;
    memset(call->output, pool->low, (size_t)(pixels * channels));
    for (int32_t pixel = 0; pixel < pixels; pixel++) {
        window_region region = clip_window(call, window, pixel);
        vector_runs runs = {NULL, channels, call->output + pixel * channels, 0, region.columns,
                            channels};
        for (int32_t row = 0; row < region.rows; row++) {
            runs.source = region.corner + row * window->width * channels;
            vector_accumulate_max(&runs);
        }
    }
    for (int32_t index = 0; pool->high < INT8_MAX && index < pixels * channels; index++) {
        call->output[index] = (int8_t)min_int32(call->output[index], pool->high);
    }
}

void kernel_average_pool(const kernel_call *call)
{
    const pack_pool *pool = call->parameters;
    const pack_window *window = &pool->window;
    int32_t channels = window->channels;
    int8_t *output = call->output;
    for (int32_t pixel = 0; pixel < window->out_height * window->out_width; pixel++) {
        window_region region = clip_window(call, window, pixel);
        int32_t count = region.rows * region.columns;
        for (int32_t start = 0; start < channels; start += CHUNK_SIZE) {
            int32_t sums[CHUNK_SIZE];
            vector_runs runs = {NULL, channels, sums, 0, region.columns,
                                min_int32(CHUNK_SIZE, channels - start)};
            memset(sums, 0, (size_t)runs.run_bytes * sizeof *sums);
            for (int32_t row = 0; row < region.rows; row++) {
                runs.source = region.corner + row * window->width * channels + start;
                vector_accumulate_sum(&runs);
            }
            for (int32_t index = 0; index < runs.run_bytes; index++) {
                int32_t mean = (sums[index] + (sums[index] > 0 ? count : -count) / 2) / count;
                *output++ = (int8_t)min_int32(max_int32(mean, pool->low), pool->high);
            }
        }
    }
}
