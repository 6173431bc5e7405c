/* The frame loop: runs a packed model on each input, and reports through the probe library. */
#include <string.h>

#include "board.h"
#include "job.h"
#include "postprocess.h"
#include "probe.h"
#include "runtime.h"

#define EXIT_BAD_JOB 2
#define CORRUPTION_MASK 0x55

/* The build defines this from a hash of the sources. */
static const char firmware_id[] = FIRMWARE_ID;

typedef struct {
    const app_job *job;
    uint8_t *memory;
    runtime engine;
    uint32_t frame_count, capture_count;
} app_state;

static void write_line(const char *text, size_t length)
{
    board_write(text, length);
}

static int report_start_error(const char *reason)
{
    write_line("Cannot start: ", 14);
    write_line(reason, strlen(reason));
    write_line("\n", 1);
    return EXIT_BAD_JOB;
}

static probe_tensor_t make_probe_tensor(const runtime *engine, const pack_tensor *tensor)
{
    static const probe_type_t types[] = {PROBE_INT8, PROBE_UINT8, PROBE_FLOAT32};
    probe_tensor_t result = {
        .key = tensor->key,
        .data = runtime_at(engine, tensor->place),
        .type = types[tensor->type],
        .rank = tensor->rank,
        .scale = tensor->scale,
        .zero_point = tensor->zero_point,
    };
    memcpy(result.shape, tensor->shape, sizeof result.shape);
    return result;
}

static void report_time(const char *name, uint64_t instructions)
{
    probe_time(name, PROBE_INSTRUCTIONS, instructions);
}

static void load_input(const app_state *state, bool send)
{
    const pack_tensor *tensor = runtime_tensor(&state->engine, 0);
    probe_tensor_t input = make_probe_tensor(&state->engine, tensor);
    memcpy(state->engine.arena + tensor->place, state->memory + state->job->input_offset,
           tensor->size);
    probe_offer(PROBE_INPUT, &input);
    if (send && !probe_wants(PROBE_INPUT)) {
        probe_tensor(&input);
    }
}

/* Returns the instruction count of all layers, excluding the time spent sending. */
static uint64_t run_layers(const runtime *engine, const app_job *job)
{
    uint64_t total = 0;
    for (uint32_t index = 0; index < engine->pack->layer_count; index++) {
        if (job->microphone_size && index == job->microphone_layer) {
            board_raise_microphone_interrupt(engine->arena - job->microphone_size,
                                             job->microphone_size);
        }
        uint64_t start = board_get_instruction_count();
        runtime_run_layer(engine, index);
        uint64_t elapsed = board_get_instruction_count() - start;
        total += elapsed;

        const pack_layer *layer = runtime_layer(engine, index);
        const pack_tensor *tensors = runtime_tensor(engine, layer->first_tensor);
        for (uint32_t output = 0; output < layer->tensor_count; output++) {
            probe_tensor_t tensor = make_probe_tensor(engine, &tensors[output]);
            probe_offer(PROBE_LAYERS, &tensor);
        }
        if (probe_wants(PROBE_TIMINGS)) {
            report_time(tensors->key, elapsed);
        }
    }
    return total;
}

static void offer_outputs(const runtime *engine)
{
    for (uint32_t output_index = 0; output_index < engine->pack->output_count; output_index++) {
        probe_tensor_t tensor = make_probe_tensor(engine, runtime_output(engine, output_index));
        probe_offer(PROBE_OUTPUTS, &tensor);
    }
}

static void report_boxes(const app_job *job, const pp_result *result)
{
    probe_setting("postprocess.preset", "m55");
    probe_setting("postprocess.conf", job->conf);
    probe_setting("postprocess.iou", job->iou);
    probe_setting("postprocess.agnostic", job->head.agnostic ? "true" : "false");
    probe_count("threshold_code", result->threshold_code);
    probe_count("above", result->above);
    probe_count("candidates", result->candidates);
    probe_count("kept", result->kept);
    probe_boxes(PROBE_INPUT_PIXELS, (uint32_t)result->kept);
    for (const pp_box *box = result->boxes; box < result->boxes + result->kept; box++) {
        probe_box(&(probe_box_t){box->x, box->y, box->width, box->height, box->class_index,
                                 PROBE_NO_SCORE, box->code});
    }
    if (job->case_lines) {
        pp_print(job->name, &job->head, result, board_write);
    }
}

static uint64_t detect_boxes(const app_state *state)
{
    const int8_t *output = runtime_at(&state->engine, runtime_output(&state->engine, 0)->place);
    const void *anchor_sizes = state->memory + state->job->anchor_sizes_offset;
    pp_result result;
    uint64_t start = board_get_instruction_count();
    pp_detect(&state->job->head, anchor_sizes, output, &result);
    uint64_t elapsed = board_get_instruction_count() - start;
    report_boxes(state->job, &result);
    report_time("postprocess", elapsed);
    return elapsed;
}

static void run_frame(app_state *state, bool send_input)
{
    probe_frame_begin(state->engine.pack->model_crc);
    if (state->frame_count == state->job->fault_frame_index) {
        board_inject_fault((board_fault_kind)state->job->fault);
    }
    load_input(state, send_input);
    uint64_t elapsed = run_layers(&state->engine, state->job);
    offer_outputs(&state->engine);
    if (state->job->head.kind) {
        elapsed += detect_boxes(state);
    }
    report_time("frame", elapsed);
    probe_frame_end();
    state->frame_count++;
}

static void capture_input(app_state *state)
{
    const app_job *job = state->job;
    uint32_t size = runtime_tensor(&state->engine, 0)->size;
    const uint8_t *image =
        state->memory + job->camera_offset + state->capture_count++ % job->camera_count * size;
    board_invalidate_cache(image, size);
    memcpy(state->memory + job->input_offset, image, size);
}

/* Passes received bytes to the probe library. Returns true once a request is complete. */
static bool receive_request(void)
{
    for (int byte; (byte = board_read()) != BOARD_NO_BYTE;) {
        if (probe_receive((uint8_t)byte)) {
            return true;
        }
    }
    return false;
}

static void run_frame_loop(app_state *state)
{
    const app_job *job = state->job;
    uint32_t last_frame_ms = board_get_milliseconds() - job->pause_ms;
    while (job->frame_count == 0 || state->frame_count < job->frame_count) {
        bool has_request = receive_request();
        probe_action_t action = probe_next();
        bool is_due =
            action == PROBE_CAPTURE && board_get_milliseconds() - last_frame_ms >= job->pause_ms;
        if (is_due) {
            capture_input(state);
        }
        if (is_due || action == PROBE_RERUN) {
            run_frame(state, is_due && job->first_input && state->capture_count == 1);
            last_frame_ms = board_get_milliseconds();
        } else if (!has_request) {
            board_wait_for_input();
        }
    }
}

int app_main(uint8_t *memory, size_t size)
{
    const app_job *job = (const void *)memory;
    if (size < sizeof *job || job->magic != JOB_MAGIC || job->arena_offset > size) {
        return report_start_error(
            "no job has been loaded; start this image with `inspector emulate`");
    }
    if (job->semihosting) {
        board_use_semihosting();
    }
    app_state state = {.job = job, .memory = memory};
    const char *error = runtime_open(&state.engine, memory + job->pack_offset, job->pack_size,
                                     memory + job->arena_offset, size - job->arena_offset);
    if (error) {
        return report_start_error(error);
    }
    for (uint32_t index = 0; index < job->corrupt_size; index++) {
        memory[job->corrupt_offset + index] ^= CORRUPTION_MASK;
    }
    probe_init(write_line, firmware_id);
    probe_listen(memory + job->input_offset, runtime_tensor(&state.engine, 0)->size, job->parts);
    capture_input(&state); /* the host may request a rerun before the first frame */
    state.capture_count = 0;
    run_frame_loop(&state);
    return 0;
}

void app_report_fault(const board_fault *fault)
{
    static const char *const stacked[] = {"r0", "r1", "r2", "r3", "r12", "lr", "pc", "xpsr"};
    probe_register("cfsr", fault->cfsr);
    probe_register("hfsr", fault->hfsr);
    probe_register("mmfar", fault->mmfar);
    probe_register("bfar", fault->bfar);
    probe_register("exc_return", fault->exc_return);
    probe_register("sp", fault->sp);
    for (size_t index = 0; fault->stacked && index < sizeof stacked / sizeof *stacked; index++) {
        probe_register(stacked[index], fault->frame[index]);
    }
    probe_frame_end();
}
