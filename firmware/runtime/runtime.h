/* An int8 inference engine: it validates a packed model, then executes its table of commands. */
#ifndef RUNTIME_H
#define RUNTIME_H

#include <stddef.h>

#include "pack.h"

typedef struct {
    const pack_header *pack;
    uint8_t *arena;
} runtime;

/* Returns NULL on success, or an error message. `pack` and `arena` must be aligned to 4 bytes. */
const char *runtime_open(runtime *engine, const void *pack, size_t pack_size, void *arena,
                         size_t arena_size);

/* Layers run in order. A layer's tensors hold their values at least until the next one starts. */
void runtime_run_layer(const runtime *engine, uint32_t layer);

static inline const void *runtime_at(const runtime *engine, pack_location place)
{
    const uint8_t *base = place & PACK_CONSTANT ? (const uint8_t *)engine->pack : engine->arena;
    return base + (place & ~PACK_CONSTANT);
}

static inline const pack_layer *runtime_layer(const runtime *engine, uint32_t index)
{
    return (const pack_layer *)runtime_at(engine, engine->pack->layers) + index;
}

static inline const pack_tensor *runtime_tensor(const runtime *engine, uint32_t index)
{
    return (const pack_tensor *)runtime_at(engine, engine->pack->tensors) + index;
}

static inline const pack_tensor *runtime_output(const runtime *engine, uint32_t index)
{
    return runtime_tensor(engine, 1 + index);
}

#endif
