/* YOLOv8 and YOLOv2 decoding and NMS on int8 outputs: the `m55` preset.
 *
 * Every step is one float32 operation, so the inspector reproduces the boxes bit for bit.
 * Build with -ffp-contract=off. Helium is used when the compiler targets it.
 */
#ifndef POSTPROCESS_H
#define POSTPROCESS_H

#include <stddef.h>
#include <stdint.h>

#define PP_MAX_CANDIDATES 64
#define PP_MAX_ANCHORS (1 << 17)

enum { PP_YOLOV2 = 2, PP_YOLOV8 = 8 };

/* YOLOv8's output is [4 + classes][anchors]. YOLOv2's is [rows][columns][anchors][5 + classes]. */
typedef struct {
    int32_t kind;
    int32_t width, height; /* of the network's input, at most 8192 */
    int32_t classes;
    int32_t anchors;       /* YOLOv8: total. YOLOv2: per cell */
    int32_t rows, columns; /* YOLOv2 only */
    float scale;
    int32_t zero_point;
    float conf;
    int32_t conf_percent;  /* only for the log */
    int32_t iou_numerator, iou_denominator; /* at most 10,000 */
    int32_t agnostic;
} pp_settings;

typedef struct {
    int16_t x, y, width, height;
    int16_t class_index, code;
} pp_box;

typedef struct {
    int32_t threshold_code, above, candidates, kept;
    pp_box boxes[PP_MAX_CANDIDATES]; /* the first `kept` are valid, by descending score */
} pp_result;

/* `anchor_sizes` holds YOLOv2's (width, height) pairs, in cells. YOLOv8 ignores it. */
void pp_detect(const pp_settings *settings, const float *anchor_sizes, const int8_t *output,
               pp_result *result);

/* Writes the CASE, BOX and DONE lines. */
void pp_print(const char *name, const pp_settings *settings, const pp_result *result,
              void (*write)(const void *text, size_t size));

#endif
