/* ADD, SUB, MUL and BATCH_MATMUL. The packer has already broadcast both inputs. */
#include "kernels.h"
#include "requantize.h"

#define CHUNK_SIZE 256 /* accumulators held in scratch memory at once */

static void requantize_chunk(const pack_arithmetic *operation, const vector_operands *chunk,
                             int8_t *output)
{
    int32_t tail = chunk->count % PACK_LANES, body = chunk->count - tail;
    vector_rows rows = {chunk->sums, PACK_LANES * sizeof(int32_t), output, PACK_LANES,
                        body / PACK_LANES, PACK_LANES, &operation->scales, &operation->codes};
    if (body) {
        requantize(&rows);
    }
    if (tail) {
        rows.sums += body;
        rows.output += body;
        rows.rows = 1;
        rows.lanes = tail;
        requantize(&rows);
    }
}

static vector_operands get_chunk(const kernel_call *call, int32_t start, int32_t count)
{
    return (vector_operands){call->input + start, call->other + start, call->scratch,
                             min_int32(CHUNK_SIZE, count - start)};
}

void kernel_add(const kernel_call *call)
{
    const pack_arithmetic *operation = call->parameters;
    for (int32_t start = 0; start < operation->count; start += CHUNK_SIZE) {
        vector_operands chunk = get_chunk(call, start, operation->count);
        vector_add(&chunk, runtime_at(call->engine, operation->terms[0]),
                   runtime_at(call->engine, operation->terms[1]));
        requantize_chunk(operation, &chunk, call->output + start);
    }
}

void kernel_multiply(const kernel_call *call)
{
    const pack_arithmetic *operation = call->parameters;
    for (int32_t start = 0; start < operation->count; start += CHUNK_SIZE) {
        vector_operands chunk = get_chunk(call, start, operation->count);
        vector_multiply(&chunk, operation->offsets[0], operation->offsets[1]);
        requantize_chunk(operation, &chunk, call->output + start);
    }
}

void kernel_matmul(const kernel_call *call)
{
    const pack_matmul *matmul = call->parameters;
    const pack_arithmetic *products = &matmul->products;
    int32_t depth = matmul->depth, columns = products->count;
    for (int32_t row = 0; row < matmul->batches * matmul->rows; row++) {
        const int8_t *matrix = call->other + row / matmul->rows * columns * depth;
        for (int32_t start = 0; start < columns; start += CHUNK_SIZE) {
            vector_operands chunk = {call->input + row * depth, matrix + start * depth,
                                     call->scratch, min_int32(CHUNK_SIZE, columns - start)};
            vector_multiply_matrix(&chunk, products->offsets[0], products->offsets[1], depth);
            requantize_chunk(products, &chunk, call->output + row * columns + start);
        }
    }
}
