#include "runtime.h"

#include "kernels.h"
#include "probe.h"

/* Indexed by `FirmwareKernel` in inspector/target/lowering/commands.py. */
static kernel *const kernels[] = {
    kernel_convolve, kernel_depthwise, kernel_max_pool, kernel_average_pool, kernel_add,
    kernel_multiply, kernel_softmax,   kernel_lookup,   kernel_dequantize,   kernel_quantize,
    kernel_copy,     kernel_gather,    kernel_fill,     kernel_matmul,
};

const char *runtime_open(runtime *engine, const void *pack, size_t pack_size, void *arena,
                         size_t arena_size)
{
    const pack_header *header = pack;
    if (pack_size < sizeof *header) {
        return "the pack is truncated";
    }
    for (size_t index = 0; index < sizeof header->magic; index++) {
        if (header->magic[index] != PACK_MAGIC[index]) {
            return "the pack has no M55PACK signature";
        }
    }
    if (header->version != PACK_VERSION) {
        return "the pack is for another version of the runtime";
    }
    if (header->size < sizeof *header || header->size > pack_size) {
        return "the pack is truncated";
    }
    size_t crc_start = offsetof(pack_header, model_crc);
    if (probe_crc32(0, (const uint8_t *)pack + crc_start, header->size - crc_start) !=
        header->crc) {
        return "the pack fails its CRC-32";
    }
    if (header->arena_size > arena_size) {
        return "arena_size is too small";
    }
    *engine = (runtime){header, arena};
    return NULL;
}

void runtime_run_layer(const runtime *engine, uint32_t index)
{
    const pack_layer *layer = runtime_layer(engine, index);
    const pack_command *commands = runtime_at(engine, engine->pack->commands);
    for (uint32_t step = 0; step < layer->command_count; step++) {
        const pack_command *command = &commands[layer->first_command + step];
        kernel_call call = {
            .engine = engine,
            .parameters = runtime_at(engine, command->parameters),
            .input = runtime_at(engine, command->input),
            .other = runtime_at(engine, command->other),
            .output = (int8_t *)engine->arena + command->output,
            .scratch = engine->arena + command->scratch,
        };
        kernels[command->kernel](&call);
    }
}
