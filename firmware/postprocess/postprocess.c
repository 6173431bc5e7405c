#include "postprocess.h"

#include <stdbool.h>
#include <string.h>

#include "lanes.h"

/* A sort key holds the quantized score, then the anchor, then the index of the box's slot. */
#define SLOT_BITS 7
#define SLOT_MASK ((1u << SLOT_BITS) - 1)
#define CODE_SHIFT 24

typedef struct {
    uint32_t keys[1 + PP_MAX_CANDIDATES]; /* a UINT32_MAX sentinel, then descending keys */
    pp_box slots[1 + PP_MAX_CANDIDATES];
    uint32_t free_slot; /* the slot that no key refers to; the next box is decoded into it */
    int32_t min_code;   /* the minimum quantized score that can still enter the list */
    int32_t count, above;
} candidate_list;

/* When optimizing for size, GCC emits one VMLA for each step, which still rounds twice. */
__attribute__((cold, noinline)) static float compute_exp(float x)
{
    x = clamp(x, -87.0f, 88.0f);
    float log2_value = x * 1.44269504f;
    int32_t power = (int32_t)(log2_value + (log2_value < 0.0f ? -0.5f : 0.5f));
    float remainder = (x - (float)power * 0.693145752f) - (float)power * 1.42860677e-6f;
    float sum = 0.00138888892f * remainder + 0.00833333377f;
    sum = sum * remainder + 0.0416666679f;
    sum = sum * remainder + 0.166666672f;
    sum = sum * remainder + 0.5f;
    sum = sum * remainder + 1.0f;
    sum = sum * remainder + 1.0f;
    union {
        uint32_t bits;
        float value;
    } factor = {(uint32_t)(power + 127) << 23};
    return sum * factor.value;
}

static float compute_sigmoid(float x)
{
    return 1.0f / (1.0f + compute_exp(-x));
}

static float dequantize(const pp_settings *settings, int32_t code)
{
    return (float)(code - settings->zero_point) * settings->scale;
}

/* Returns the smallest quantized value whose score reaches `conf`, or 128 if there is none. */
static int32_t find_threshold(const pp_settings *settings)
{
    /* Below this scale the sigmoid's error exceeds one step, so it may not be monotonic. */
    bool monotonic = settings->scale > 1e-4f;
    int32_t low = INT8_MIN, high = INT8_MAX + 1;
    while (low < high) {
        int32_t code = monotonic ? low + (high - low) / 2 : low;
        float value = dequantize(settings, code);
        if ((settings->kind == PP_YOLOV2 ? compute_sigmoid(value) : value) >= settings->conf) {
            high = code;
        } else {
            low = code + 1;
        }
    }
    return low;
}

/* Inserts the box in `free_slot` into the list. */
static inline void insert_candidate(candidate_list *list, int32_t anchor, int32_t code)
{
    uint32_t *last = &list->keys[PP_MAX_CANDIDATES];
    uint32_t key = (uint32_t)(code - INT8_MIN) << CODE_SHIFT |
                   (uint32_t)(PP_MAX_ANCHORS - 1 - anchor) << SLOT_BITS | list->free_slot;
    list->slots[list->free_slot].code = (int16_t)code;
    list->free_slot = list->count < PP_MAX_CANDIDATES ? (uint32_t)++list->count : *last & SLOT_MASK;
    insert_key(list->keys + 1, list->count, key);
    if (list->count == PP_MAX_CANDIDATES) {
        /* Anchors arrive in ascending order, so a tie with the last candidate is rejected. */
        list->min_code = (int32_t)(*last >> CODE_SHIFT) + INT8_MIN + 1;
    }
}

static inline void add_yolov8_candidate(const box_decoder *decoder, const int8_t *output,
                                        int32_t anchor, int32_t code, candidate_list *list)
{
    pp_box *box = &list->slots[list->free_slot];
    decode_box(decoder, output + anchor, box);
    if (box->width > 0 && box->height > 0) {
        int32_t stride = decoder->centre_offsets[1];
        const int8_t *first = output + anchor + 4 * stride, *score = first;
        while (*score != code) {
            score += stride;
        }
        box->class_index = (int16_t)((score - first) / stride);
        insert_candidate(list, anchor, code);
    }
}

static void collect_yolov8(const pp_settings *settings, const int8_t *output, int32_t threshold,
                           candidate_list *list)
{
    int32_t anchors = settings->anchors, classes = settings->classes;
    const int8_t *scores = output + 4 * anchors;
    float width = (float)settings->width, height = (float)settings->height;
    const box_decoder decoder = {{0, anchors, 0, anchors},       {-0.5f, -0.5f, 0.5f, 0.5f},
                                 {width, height, width, height}, 2 * anchors,
                                 settings->zero_point,           settings->scale};
    int8_t codes[SCAN_WIDTH];
    for (int32_t next = 0; next < anchors; next += SCAN_WIDTH) {
        int32_t first = next;
        uint64_t mask;
        if (anchors < SCAN_WIDTH) {
            mask = scan_scores_plain(scores, anchors, classes, anchors, threshold, codes);
        } else {
            /* The last block overlaps the previous one, to stay inside the tensor. */
            first = next + SCAN_WIDTH > anchors ? anchors - SCAN_WIDTH : next;
            mask = scan_scores(scores + first, anchors, classes, threshold, codes);
        }
        for (; mask; mask &= mask - 1) {
            uint32_t low = (uint32_t)mask;
            int32_t lane = low ? __builtin_ctz(low) : 32 + __builtin_ctz((uint32_t)(mask >> 32));
            if (first + lane >= next) {
                list->above++;
                if (codes[lane] >= list->min_code) {
                    add_yolov8_candidate(&decoder, output, first + lane, codes[lane], list);
                }
            }
        }
    }
}

static void add_yolov2_candidate(const pp_settings *settings, const float *anchor_sizes,
                                 const int8_t *entry, int32_t anchor, candidate_list *list)
{
    int32_t cell = anchor / settings->anchors;
    const float *size = anchor_sizes + 2 * (anchor % settings->anchors);
    float columns = (float)settings->columns, rows = (float)settings->rows;
    float x =
        ((float)(cell % settings->columns) + compute_sigmoid(dequantize(settings, entry[0]))) /
        columns;
    float y =
        ((float)(cell / settings->columns) + compute_sigmoid(dequantize(settings, entry[1]))) /
        rows;
    float width = size[0] * compute_exp(dequantize(settings, entry[2])) / columns;
    float height = size[1] * compute_exp(dequantize(settings, entry[3])) / rows;
    pp_box *box = &list->slots[list->free_slot];
    convert_axis(x, width, (float)settings->width, &box->x, &box->width);
    convert_axis(y, height, (float)settings->height, &box->y, &box->height);
    if (box->width > 0 && box->height > 0) {
        const int8_t *logits = entry + 5;
        int32_t best_class = 0;
        for (int32_t index = 1; index < settings->classes; index++) {
            best_class = logits[index] > logits[best_class] ? index : best_class;
        }
        box->class_index = (int16_t)best_class;
        insert_candidate(list, anchor, entry[4]);
    }
}

static void collect_yolov2(const pp_settings *settings, const float *anchor_sizes,
                           const int8_t *output, int32_t threshold, candidate_list *list)
{
    int32_t stride = 5 + settings->classes;
    const int8_t *end = output + settings->rows * settings->columns * settings->anchors * stride;
    for (const int8_t *entry = output; entry != end; entry += stride) {
        if (__builtin_expect(entry[4] >= threshold, 0)) {
            list->above++;
            if (entry[4] >= list->min_code) {
                int32_t anchor = (int32_t)(entry - output) / stride;
                add_yolov2_candidate(settings, anchor_sizes, entry, anchor, list);
            }
        }
    }
}

static bool is_suppressed(const pp_settings *settings, const kept_boxes *kept, int32_t count,
                          const pp_box *box, int32_t group)
{
    int32_t area = box->width * box->height;
    /* IoU is at most the fraction of the width, or of the height, that the intersection covers. */
    const nms_candidate candidate = {
        box->x,
        box->y,
        box->x + box->width,
        box->y + box->height,
        group,
        box->width * settings->iou_numerator / settings->iou_denominator,
        box->height * settings->iou_numerator / settings->iou_denominator,
    };
    for (int32_t first = 0; first < count; first += KEPT_LANES) {
        intersections overlaps;
        for (uint32_t mask = find_overlaps(kept, first, &candidate, &overlaps); mask;
             mask &= mask - 1) {
            uint32_t lane = (uint32_t)__builtin_ctz(mask) / 2;
            int32_t intersection = overlaps.width[lane] * overlaps.height[lane];
            int32_t union_area = area - intersection + (kept->area + first)[lane];
            if ((int64_t)intersection * settings->iou_denominator >
                (int64_t)union_area * settings->iou_numerator) {
                return true;
            }
        }
    }
    return false;
}

static int32_t run_nms(const pp_settings *settings, const candidate_list *list, pp_box *boxes)
{
    kept_boxes kept;
    int32_t count = 0;
    /* An unused lane has group -1, which matches no box, so its edges need no initialization. */
    memset(kept.group, -1, sizeof kept.group);
    for (int32_t index = 1; index <= list->count; index++) {
        const pp_box *box = &list->slots[list->keys[index] & SLOT_MASK];
        int16_t group = settings->agnostic ? 0 : box->class_index;
        if (!is_suppressed(settings, &kept, count, box, group)) {
            kept.left[count] = box->x;
            kept.top[count] = box->y;
            kept.right[count] = (int16_t)(box->x + box->width);
            kept.bottom[count] = (int16_t)(box->y + box->height);
            kept.group[count] = group;
            kept.area[count] = box->width * box->height;
            boxes[count++] = *box;
        }
    }
    return count;
}

void pp_detect(const pp_settings *settings, const float *anchor_sizes, const int8_t *output,
               pp_result *result)
{
    candidate_list list;
    list.keys[0] = UINT32_MAX;
    memset(list.keys + 1, 0, sizeof list.keys - sizeof list.keys[0]);
    list.free_slot = 0;
    list.min_code = INT8_MIN;
    list.count = list.above = 0;

    int32_t threshold = find_threshold(settings);
    if (threshold > INT8_MAX) {
        threshold = INT8_MAX;
    } else if (settings->kind == PP_YOLOV2) {
        collect_yolov2(settings, anchor_sizes, output, threshold, &list);
    } else {
        collect_yolov8(settings, output, threshold, &list);
    }
    result->threshold_code = threshold;
    result->above = list.above;
    result->candidates = list.count;
    result->kept = run_nms(settings, &list, result->boxes);
}
