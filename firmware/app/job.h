/* The header at the start of the application's memory, written by inspector/target/job.py.
 * Offsets are in bytes from the start of the header. */
#ifndef APP_JOB_H
#define APP_JOB_H

#include <stdint.h>

#include "postprocess.h"

#define JOB_MAGIC 0x31424F4Au /* "JOB1" */

typedef struct {
    uint32_t magic;
    uint32_t semihosting;
    uint32_t frame_count; /* 0 for no limit */
    uint32_t pause_ms;
    uint32_t parts;       /* default contents of a frame: PROBE_INPUT | ... */
    uint32_t first_input; /* send the first input tensor regardless of `parts` */
    uint32_t case_lines;
    uint32_t fault, fault_frame_index;     /* a board_fault_kind, and the frame that triggers it */
    uint32_t corrupt_offset, corrupt_size; /* bytes to corrupt after the pack's CRC check */
    uint32_t pack_offset, pack_size;
    uint32_t camera_offset, camera_count; /* input tensors, used cyclically */
    uint32_t input_offset;                /* the current input, which the host may overwrite */
    uint32_t anchor_sizes_offset;
    uint32_t microphone_size;             /* of a buffer that ends at the arena; 0 for none */
    uint32_t microphone_layer;            /* its interrupt is raised before this layer */
    uint32_t arena_offset;                /* the arena extends to the end of memory */
    pp_settings head;                     /* `kind` is 0 if the host decodes the outputs */
    char name[32], conf[24], iou[24];     /* for the log */
} app_job;

#endif
