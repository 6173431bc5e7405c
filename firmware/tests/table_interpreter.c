/* A minimal .tflite interpreter for the debugger's tests, on the AN547 board.
 *
 * Like TensorFlow Lite Micro, it keeps tensor and node tables that point into the model, and calls
 * each operator through a registration. It runs int8 MAXIMUM and MINIMUM on operands of one shape.
 */
#include <stdbool.h>
#include <stdint.h>

#include "an547.h"

enum { TENSOR_BYTES = 256, MAX_TENSOR_COUNT = 16, MAX_NODE_COUNT = 8 };
enum { BUILTIN_MAXIMUM = 55, BUILTIN_MINIMUM = 57 };
enum { USE_HEAP = 1, RUN_ONCE = 2, OVERWRITE_IN_INTERRUPT = 4, OVERRUN_SCRATCH = 8 };
enum { SCRATCH_IN_OUTPUT = 16 };

#define ICSR_PEND_SYSTICK (1u << 26)
#define FAULTY_NODE_INDEX 2

typedef struct {
    int8_t *data;
    const uint32_t *dims;
    uint32_t type;
} tensor;

typedef struct node node;

typedef struct {
    void *init, *free, *prepare;
    void (*invoke)(tensor *tensors, const node *self);
    void *reset;
    uint32_t builtin_code;
} registration;

struct node {
    const uint32_t *inputs, *outputs;
    void *unused[5];
    const registration *registration;
};

typedef struct {
    int8_t scratch[TENSOR_BYTES], activations[MAX_TENSOR_COUNT][TENSOR_BYTES];
    node nodes[MAX_NODE_COUNT];
    tensor tensors[MAX_TENSOR_COUNT];
    struct allocations {
        node *nodes;
        tensor *tensors;
    } allocations;
} arena;

typedef struct {
    uint32_t node_count;
    const uint32_t *model;
    struct allocations *allocations;
} graph;

/* The test loads this at the start of DDR. */
static const struct {
    uint32_t flags, padding[3];
    int8_t input[TENSOR_BYTES];
    uint32_t model[];
} *const job = (void *)DDR;

static arena static_arena, *volatile active_arena;
extern uint8_t stack_top[];

static const uint32_t *follow_offset(const uint32_t *offset)
{
    return (const uint32_t *)((const uint8_t *)offset + *offset);
}

/* Returns the address of a flatbuffer table's field, or null if it is absent. */
static const uint32_t *get_field(const uint32_t *table, int index)
{
    const uint16_t *vtable = (const uint16_t *)((const uint8_t *)table - (int32_t)*table);
    uint16_t offset = 4 + 2 * index < vtable[0] ? vtable[2 + index] : 0;
    return offset ? (const uint32_t *)((const uint8_t *)table + offset) : 0;
}

static uint32_t get_scalar(const uint32_t *table, int index)
{
    return get_field(table, index) ? *get_field(table, index) : 0;
}

static const uint32_t *get_vector(const uint32_t *table, int index)
{
    return get_field(table, index) ? follow_offset(get_field(table, index)) : 0;
}

static const uint32_t *get_element(const uint32_t *table, int index, uint32_t position)
{
    return follow_offset(get_vector(table, index) + 1 + position);
}

static void systick_overwrite_handler(void)
{
    volatile int8_t *live_tensor = active_arena->activations[0];
    for (int index = 0; index < 32; index++) {
        live_tensor[index] = 127; /* the interrupt's store */
    }
}

static void fill_scratch(int size)
{
    volatile int8_t *scratch = (int8_t *)active_arena;
    for (int index = 0; index < size; index++) {
        scratch[index] = 127; /* the overrun's store */
    }
}

static void select_values(tensor *tensors, const node *self, bool is_maximum)
{
    const int8_t *first = tensors[self->inputs[1]].data, *second = tensors[self->inputs[2]].data;
    if (self == &active_arena->nodes[FAULTY_NODE_INDEX]) {
        fill_scratch(job->flags & OVERRUN_SCRATCH ? TENSOR_BYTES + 32 : TENSOR_BYTES);
        ICSR = job->flags & OVERWRITE_IN_INTERRUPT ? ICSR_PEND_SYSTICK : 0;
        __asm__ volatile("dsb\n isb" ::: "memory");
    }
    for (int index = 0; index < TENSOR_BYTES; index++) {
        bool is_first = (first[index] > second[index]) == is_maximum;
        tensors[self->outputs[1]].data[index] = is_first ? first[index] : second[index];
    }
    if (self == &active_arena->nodes[FAULTY_NODE_INDEX] && job->flags & SCRATCH_IN_OUTPUT) {
        volatile int8_t *scratch = tensors[self->outputs[1]].data;
        for (int index = 0; index < 64; index++) {
            scratch[index % 32] = (int8_t)(index - 128); /* the overlapping store */
        }
    }
}

static void invoke_maximum(tensor *tensors, const node *self)
{
    select_values(tensors, self, true);
}

static void invoke_minimum(tensor *tensors, const node *self)
{
    select_values(tensors, self, false);
}

static const registration maximum = {.invoke = invoke_maximum, .builtin_code = BUILTIN_MAXIMUM};
static const registration minimum = {.invoke = invoke_minimum, .builtin_code = BUILTIN_MINIMUM};

static graph allocate_tensors(arena *memory)
{
    const uint32_t *model = follow_offset(job->model), *subgraph = get_element(model, 2, 0);
    for (uint32_t index = 0; index < *get_vector(subgraph, 0); index++) {
        const uint32_t *table = get_element(subgraph, 0, index);
        const uint32_t *data = get_vector(get_element(model, 4, get_scalar(table, 2)), 0);
        memory->tensors[index].data = data ? (int8_t *)(data + 1) : memory->activations[index];
        memory->tensors[index].dims = get_vector(table, 0);
    }
    uint32_t node_count = *get_vector(subgraph, 3);
    for (uint32_t index = 0; index < node_count; index++) {
        const uint32_t *table = get_element(subgraph, 3, index);
        uint32_t code = get_scalar(get_element(model, 1, get_scalar(table, 0)), 3);
        memory->nodes[index].inputs = get_vector(table, 1);
        memory->nodes[index].outputs = get_vector(table, 2);
        memory->nodes[index].registration = code == BUILTIN_MAXIMUM ? &maximum : &minimum;
    }
    memory->allocations = (struct allocations){memory->nodes, memory->tensors};
    return (graph){node_count, model, &memory->allocations};
}

void invoke_subgraph(graph *self) __asm__("_ZN21MicroInterpreterGraph14InvokeSubgraphEi");

__attribute__((noipa)) void invoke_subgraph(graph *self)
{
    for (uint32_t index = 0; index < self->node_count; index++) {
        const node *current = &self->allocations->nodes[index];
        current->registration->invoke(self->allocations->tensors, current);
    }
}

_Noreturn void reset_handler(void)
{
    active_arena = job->flags & USE_HEAP ? (arena *)(DDR + 0x100000) : &static_arena;
    graph interpreter = allocate_tensors(active_arena);
    do {
        for (int index = 0; index < TENSOR_BYTES; index++) {
            active_arena->activations[0][index] = job->input[index];
        }
        invoke_subgraph(&interpreter);
    } while (!(job->flags & RUN_ONCE));
    for (;;) {
        __asm__ volatile("wfi");
    }
}

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*unused[13])(void), (*systick)(void);
} vectors = {.stack = stack_top, .reset = reset_handler, .systick = systick_overwrite_handler};
