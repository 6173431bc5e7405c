/* The probe library: sends a detector's tensors and boxes as printable lines with a CRC-32.
 *
 * Add this file and probe.c to any firmware. They need no heap, no printf and no floating-point
 * arithmetic. docs/bench.md shows example calls; docs/formats.md defines the lines.
 *
 * Call everything from one thread. Two exceptions: probe_receive() may run in an interrupt, and
 * probe_register() and probe_frame_end() in a fault handler.
 */
#ifndef PROBE_H
#define PROBE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PROBE_MAX_RANK 6
#define PROBE_NO_CODE INT32_MIN
#define PROBE_NO_SCORE (-1.0f)

/* Receives one complete line of at most 256 bytes, including the newline. Must drop no byte. */
typedef void (*probe_write_t)(const char *text, size_t length);

typedef enum { PROBE_INT8, PROBE_UINT8, PROBE_INT16, PROBE_INT32, PROBE_FLOAT32 } probe_type_t;

typedef enum {
    PROBE_RGB888,
    PROBE_BGR888,
    PROBE_GREY8,
    PROBE_RGB565_LE,
    PROBE_RGB565_BE,
    PROBE_YUYV,
    PROBE_JPEG
} probe_pixels_t;

typedef enum { PROBE_INPUT_PIXELS, PROBE_IMAGE_PIXELS } probe_space_t;

typedef enum { PROBE_MICROSECONDS, PROBE_CYCLES, PROBE_INSTRUCTIONS } probe_unit_t;

/* Keys, names and ids are truncated to 40 characters. A space, '@' or '*' becomes '_'. */
typedef struct {
    const char *key; /* "input", "output", "output.1", or probe_key() for a layer */
    const void *data; /* little-endian, with no padding */
    probe_type_t type;
    uint32_t rank;
    uint32_t shape[PROBE_MAX_RANK];
    float scale; /* 0 if the tensor is not quantized */
    int32_t zero_point;
} probe_tensor_t;

typedef struct {
    float x, y, width, height; /* x and y are the top-left corner */
    int32_t class_index;
    float score;  /* from 0 to 1, or PROBE_NO_SCORE */
    int32_t code; /* the quantized score in the output tensor, or PROBE_NO_CODE */
} probe_box_t;

/* ---- Sending ---- */

/* Call once after reset. `firmware_id` identifies the build and is not copied; it may be NULL. */
void probe_init(probe_write_t write, const char *firmware_id);

/* `model_crc` is probe_crc32(0, ...) of the model's file, or 0 if that is not known. */
void probe_frame_begin(uint32_t model_crc);
void probe_frame_end(void);

/* Returns "op012" for the first output of operator 12, "op012.1" for its second. The result is
 * in a static buffer that the next call overwrites. */
const char *probe_key(uint32_t op, uint32_t output);

void probe_tensor(const probe_tensor_t *tensor);
/* Sends `length` bytes of the tensor from `offset`. The range is clipped to the tensor. */
void probe_window(const probe_tensor_t *tensor, uint32_t offset, uint32_t length);
/* Sends only the tensor's CRC-32. */
void probe_checksum(const probe_tensor_t *tensor);

/* Sends the camera image, which must have no padding between rows. */
void probe_image(probe_pixels_t pixels, uint32_t width, uint32_t height, const void *data,
                 uint32_t bytes);

/* Declares that `count` calls of probe_box() follow. Call it even if `count` is 0. */
void probe_boxes(probe_space_t space, uint32_t count);
void probe_box(const probe_box_t *box);
/* Sends a profile setting that produced the boxes: "postprocess.conf", "0.4". */
void probe_setting(const char *key, const char *value);
/* "threshold_code", "above", "candidates", "kept", or "clock_hz" for timings in cycles. */
void probe_count(const char *name, int32_t value);

/* `name` is a layer's key, a phase such as "postprocess", or "frame" for the whole inference.
 * Use one unit throughout a frame. */
void probe_time(const char *name, probe_unit_t unit, uint64_t amount);

/* From a fault handler: "cfsr", "hfsr", "mmfar", "bfar", "pc", "lr", "sp", "xpsr", "r0" and so
 * on, and "opcode" for the halfword at pc if that is safe to read. Then call probe_frame_end(). */
void probe_register(const char *name, uint32_t value);

/* zlib's CRC-32: start with `crc` = 0, and pass the previous result to continue. */
uint32_t probe_crc32(uint32_t crc, const void *data, size_t bytes);

/* ---- Request handling. With --gc-sections, firmware that calls none of it links none. ---- */

/* The contents of a frame. The first three are also the roles of probe_offer(). */
enum {
    PROBE_INPUT = 1,
    PROBE_LAYERS = 2,
    PROBE_OUTPUTS = 4,
    PROBE_CHECKSUMS = 8,
    PROBE_TIMINGS = 16
};

typedef enum {
    PROBE_CAPTURE, /* capture a new input into the input buffer, then run */
    PROBE_RERUN,   /* run on the current contents of the input buffer */
    PROBE_WAIT     /* the host has paused the board: do not run, and call probe_next() again */
} probe_action_t;

/* `input` holds the input tensor between runs, so it must be outside the arena; the host may
 * write a test image to it. Firmware that accepts no input passes NULL and 0. `usual` is the
 * default contents of a frame, which a request can override. */
void probe_listen(void *input, uint32_t bytes, uint32_t usual);

/* Processes one received byte, and never writes. Returns 1 once a request line is pending: call
 * probe_next() before passing more, because further bytes are dropped until then. */
int probe_receive(uint8_t byte);

/* Call between frames. Handles the pending request, and returns the next action. */
probe_action_t probe_next(void);

/* Returns whether the current frame must contain any of `parts`. */
int probe_wants(uint32_t parts);

/* Sends what was requested of a tensor: nothing, checksums, a window, or all of it. */
void probe_offer(uint32_t role, const probe_tensor_t *tensor);

#ifdef __cplusplus
}
#endif

#endif
