/* Data movement kernels, which implement slices, transposes, concatenation, padding and resize. */
#include <string.h>

#include "kernels.h"
#include "vector.h"

static void copy_axis(const pack_copy *copy, int32_t depth, const int8_t *source,
                      int8_t *destination)
{
    pack_axis axis = copy->axes[depth];
    if (depth + 1 < copy->rank) {
        for (int32_t index = 0; index < axis.count; index++) {
            copy_axis(copy, depth + 1, source + index * axis.source_stride,
                      destination + index * axis.destination_stride);
        }
        return;
    }
    vector_runs runs = {source, axis.source_stride, destination, axis.destination_stride,
                        axis.count, copy->run_bytes};
    if (copy->run_bytes == 1) {
        vector_copy_bytes(&runs);
    } else {
        vector_copy(&runs);
    }
}

void kernel_copy(const kernel_call *call)
{
    copy_axis(call->parameters, 0, call->input, call->output);
}

void kernel_gather(const kernel_call *call)
{
    const pack_gather *gather = call->parameters;
    const uint32_t *offsets = runtime_at(call->engine, gather->offsets);
    for (int32_t index = 0; index < gather->count; index++) {
        memcpy(call->output + index * gather->run_bytes, call->input + offsets[index],
               (size_t)gather->run_bytes);
    }
}

void kernel_fill(const kernel_call *call)
{
    const pack_fill *fill = call->parameters;
    memset(call->output, fill->code, (size_t)fill->count);
}
