/* The inner loops of post-processing, each in Helium and in plain C. */
#ifndef POSTPROCESS_LANES_H
#define POSTPROCESS_LANES_H

#include <stdint.h>

#include "postprocess.h"

#define SCAN_WIDTH 64
#define KEPT_LANES 8

/* The boxes that NMS has kept, as columns. `group` is the class index, or 0 if agnostic. */
typedef struct {
    int16_t left[PP_MAX_CANDIDATES], top[PP_MAX_CANDIDATES];
    int16_t right[PP_MAX_CANDIDATES], bottom[PP_MAX_CANDIDATES];
    int16_t group[PP_MAX_CANDIDATES];
    int32_t area[PP_MAX_CANDIDATES];
} kept_boxes;

/* A box under test. Only an intersection that exceeds both limits can suppress it. */
typedef struct {
    int32_t left, top, right, bottom, group;
    int32_t width_limit, height_limit;
} nms_candidate;

/* The dimensions of one box's intersections with KEPT_LANES kept boxes. */
typedef struct {
    int16_t width[KEPT_LANES], height[KEPT_LANES];
} intersections;

/* Converts YOLOv8's quantized boxes to pixels. Lanes are the left, top, right and bottom edges. */
typedef struct {
    int32_t centre_offsets[4]; /* from an anchor's first byte */
    float size_factors[4];     /* edge = centre + factor * size */
    float input_sizes[4];
    int32_t size_offset; /* from the centre coordinate */
    int32_t zero_point;
    float scale;
} box_decoder;

static inline float clamp(float value, float low, float high)
{
#if defined(__ARM_FEATURE_MVE)
    __asm__("vmaxnm.f32 %0, %0, %1\n vminnm.f32 %0, %0, %2" : "+&t"(value) : "t"(low), "t"(high));
    return value;
#else
    return value > low ? (value < high ? value : high) : low;
#endif
}

/* Converts one axis of a box from normalized coordinates to integer pixels. */
static inline void convert_axis(float centre, float size, float input_size, int16_t *start,
                                int16_t *length)
{
    float low = clamp((centre - size * 0.5f) * input_size, 0.0f, input_size);
    float high = clamp((centre + size * 0.5f) * input_size, 0.0f, input_size);
    *start = (int16_t)low;
    *length = (int16_t)(high - low);
}

/* Stores the maximum quantized score of `count` consecutive anchors in `max_scores`. Bit n of
 * the result is set if anchor n reaches `threshold`. */
static inline uint64_t scan_scores_plain(const int8_t *scores, int32_t stride, int32_t class_count,
                                         int32_t count, int32_t threshold, int8_t *max_scores)
{
    uint64_t mask = 0;
    for (int32_t anchor = 0; anchor < count; anchor++) {
        int8_t code = scores[anchor];
        for (int32_t index = 1; index < class_count; index++) {
            int8_t other = scores[index * stride + anchor];
            code = other > code ? other : code;
        }
        if (code >= threshold) {
            max_scores[anchor] = code;
            mask |= (uint64_t)1 << anchor;
        }
    }
    return mask;
}

#if defined(__ARM_FEATURE_MVE)

/* Assembly, because GCC 12 spills or crashes on the same loops written with intrinsics. */

/* `scan_scores_plain` for SCAN_WIDTH anchors. */
static inline uint64_t scan_scores(const int8_t *scores, int32_t stride, int32_t class_count,
                                   int32_t threshold, int8_t *max_scores)
{
    uint32_t masks[4];
    __asm__ volatile(
        "   vldrb.8  q0, [%[row]]\n"
        "   vldrb.8  q1, [%[row], #16]\n"
        "   vldrb.8  q2, [%[row], #32]\n"
        "   vldrb.8  q3, [%[row], #48]\n"
        "   wls      lr, %[remaining], 2f\n"
        "1: add      %[row], %[stride]\n"
        "   .irp     n, 0, 1, 2, 3\n"
        "   vldrb.8  q4, [%[row], #16 * \\n]\n"
        "   vmax.s8  q\\n, q\\n, q4\n"
        "   .endr\n"
        "   le       lr, 1b\n"
        "2: .irp     n, 0, 1, 2, 3\n"
        "   vstrb.8  q\\n, [%[max_scores], #16 * \\n]\n"
        "   .endr\n"
        "   vcmp.s8  ge, q0, %[threshold]\n vmrs %[m0], p0\n"
        "   vcmp.s8  ge, q1, %[threshold]\n vmrs %[m1], p0\n"
        "   vcmp.s8  ge, q2, %[threshold]\n vmrs %[m2], p0\n"
        "   vcmp.s8  ge, q3, %[threshold]\n vmrs %[m3], p0\n"
        : [row] "+&r"(scores), [m0] "=&r"(masks[0]), [m1] "=&r"(masks[1]), [m2] "=&r"(masks[2]),
          [m3] "=r"(masks[3])
        : [remaining] "r"(class_count - 1), [stride] "r"(stride), [threshold] "r"(threshold),
          [max_scores] "r"(max_scores)
        : "q0", "q1", "q2", "q3", "q4", "lr", "p0", "memory");
    return (uint64_t)(masks[2] | masks[3] << 16) << 32 | (masks[0] | masks[1] << 16);
}

/* Inserts `key` into the descending keys[0..count), dropping the last. keys[-1] is UINT32_MAX.
 * Whole vectors are rewritten, so the keys after `count` must be zero. */
static inline void insert_key(uint32_t *keys, int32_t count, uint32_t key)
{
    uint32_t vector_count = ((uint32_t)count + 3) / 4;
    uint32_t *last = keys + 4 * (vector_count - 1);
    __asm__ volatile(
        "   vdup.32   q2, %[key]\n"
        "   dls       lr, %[vector_count]\n"
        "1: vldrw.32  q0, [%[cursor], #-4]\n"
        "   vmin.u32  q0, q0, q2\n"
        "   vldrw.32  q1, [%[cursor]]\n"
        "   vmax.u32  q0, q0, q1\n"
        "   vstrw.32  q0, [%[cursor]], #-16\n"
        "   le        lr, 1b\n"
        : [cursor] "+&r"(last)
        : [key] "r"(key), [vector_count] "r"(vector_count)
        : "q0", "q1", "q2", "lr", "memory");
}

/* Sets the position and size of the box whose first byte is at `anchor`. */
static inline void decode_box(const box_decoder *decoder, const int8_t *anchor, pp_box *box)
{
    __asm__ volatile(
        "vldrw.32     q2, [%[decoder]]\n"
        "vldrb.s32    q0, [%[centre], q2]\n"
        "vldrb.s32    q1, [%[size], q2]\n"
        ".irp         n, 0, 1\n"
        "vsub.i32     q\\n, q\\n, %[zero_point]\n"
        "vcvt.f32.s32 q\\n, q\\n\n"
        "vmul.f32     q\\n, q\\n, %[scale]\n"
        ".endr\n"
        "vldrw.32     q2, [%[decoder], #16]\n"
        "vmul.f32     q1, q1, q2\n"
        "vadd.f32     q0, q0, q1\n"
        "vldrw.32     q2, [%[decoder], #32]\n"
        "vmul.f32     q0, q0, q2\n"
        "vmov.i32     q1, #0\n"
        "vmaxnm.f32   q0, q0, q1\n"
        "vminnm.f32   q0, q0, q2\n"
        "vsub.f32     s2, s2, s0\n"
        "vsub.f32     s3, s3, s1\n"
        "vcvt.s32.f32 q0, q0\n"
        "vstrh.32     q0, [%[box]]\n"
        : "+m"(*box)
        : [decoder] "r"(decoder), [centre] "r"(anchor), [size] "r"(anchor + decoder->size_offset),
          [zero_point] "r"(decoder->zero_point), [scale] "r"(decoder->scale),
          [box] "l"(box), "m"(*decoder)
        : "q0", "q1", "q2");
}

/* Sets bit 2n if kept box `first` + n may suppress `box`; `overlaps` gets the intersection. */
static inline uint32_t find_overlaps(const kept_boxes *kept, int32_t first,
                                     const nms_candidate *box, intersections *overlaps)
{
    uint32_t mask;
    __asm__("vldrh.16  q1, [%[top], %[column] * -1]\n"
            "vdup.16   q2, %[x]\n"
            "vmax.s16  q1, q1, q2\n"
            "vldrh.16  q0, [%[top], %[column]]\n"
            "vdup.16   q2, %[right]\n"
            "vmin.s16  q0, q0, q2\n"
            "vsub.i16  q0, q0, q1\n"
            "vstrh.16  q0, [%[overlaps]]\n"
            "vldrh.16  q3, [%[top]]\n"
            "vdup.16   q2, %[y]\n"
            "vmax.s16  q3, q3, q2\n"
            "vldrh.16  q1, [%[groups], %[column] * -1]\n"
            "vdup.16   q2, %[bottom]\n"
            "vmin.s16  q1, q1, q2\n"
            "vsub.i16  q1, q1, q3\n"
            "vstrh.16  q1, [%[overlaps], #16]\n"
            "vldrh.16  q2, [%[groups]]\n"
            "vptt.i16  eq, q2, %[group]\n"
            "vcmpt.s16 gt, q0, %[width]\n"
            "vcmpt.s16 gt, q1, %[height]\n"
            "vmrs      %[mask], p0\n"
            : [mask] "=r"(mask), "=m"(*overlaps)
            : [top] "r"(kept->top + first), [groups] "r"(kept->group + first),
              [column] "i"(sizeof kept->left), [x] "r"(box->left), [y] "r"(box->top),
              [right] "r"(box->right), [bottom] "r"(box->bottom), [group] "r"(box->group),
              [width] "r"(box->width_limit), [height] "r"(box->height_limit),
              [overlaps] "r"(overlaps), "m"(*kept)
            : "q0", "q1", "q2", "q3", "p0");
    return mask & 0x5555;
}

#else

static inline uint64_t scan_scores(const int8_t *scores, int32_t stride, int32_t class_count,
                                   int32_t threshold, int8_t *max_scores)
{
    return scan_scores_plain(scores, stride, class_count, SCAN_WIDTH, threshold, max_scores);
}

static inline void insert_key(uint32_t *keys, int32_t count, uint32_t key)
{
    int32_t index = count - 1;
    for (; keys[index - 1] < key; index--) {
        keys[index] = keys[index - 1];
    }
    keys[index] = key;
}

static inline void decode_box(const box_decoder *decoder, const int8_t *anchor, pp_box *box)
{
    float real[4];
    for (int32_t field = 0; field < 4; field++) {
        real[field] = (float)(anchor[field * decoder->centre_offsets[1]] - decoder->zero_point) *
                      decoder->scale;
    }
    convert_axis(real[0], real[2], decoder->input_sizes[0], &box->x, &box->width);
    convert_axis(real[1], real[3], decoder->input_sizes[1], &box->y, &box->height);
}

static inline int16_t compute_overlap(int32_t start, int32_t end, int32_t low, int32_t high)
{
    return (int16_t)((end < high ? end : high) - (start > low ? start : low));
}

static inline uint32_t find_overlaps(const kept_boxes *kept, int32_t first,
                                     const nms_candidate *box, intersections *overlaps)
{
    uint32_t mask = 0;
    for (int32_t lane = 0, index = first; lane < KEPT_LANES; lane++, index++) {
        if (kept->group[index] == box->group) {
            overlaps->width[lane] =
                compute_overlap(box->left, box->right, kept->left[index], kept->right[index]);
            overlaps->height[lane] =
                compute_overlap(box->top, box->bottom, kept->top[index], kept->bottom[index]);
            if (overlaps->width[lane] > box->width_limit &&
                overlaps->height[lane] > box->height_limit) {
                mask |= 1u << 2 * lane;
            }
        }
    }
    return mask;
}

#endif
#endif
