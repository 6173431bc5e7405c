#include "requantize.h"

static int64_t rescale(int32_t sum, int32_t multiplier, int32_t shift, uint32_t rounding)
{
    if (rounding == PACK_ROUND_DOUBLE) {
        return shift > 0 ? multiply_high((int32_t)((uint32_t)sum << shift), multiplier)
                         : shift_right_rounding(multiply_high(sum, multiplier), -shift);
    }
    int64_t half = rounding == PACK_ROUND_SINGLE ? (int64_t)1 << (30 - shift) : 0;
    return ((int64_t)sum * multiplier + half) >> (31 - shift);
}

void requantize_scalar(const vector_rows *rows)
{
    const pack_requantization *codes = rows->codes;
    for (int32_t row = 0; row < rows->rows; row++) {
        const int32_t *sums = rows->sums + row * (rows->sums_stride / (int32_t)sizeof *sums);
        for (int32_t lane = 0; lane < rows->lanes; lane++) {
            int64_t code = codes->zero_point + rescale(sums[lane], rows->scales->multiplier[lane],
                                                       rows->scales->shift[lane], codes->rounding);
            code = code < codes->low ? codes->low : code > codes->high ? codes->high : code;
            rows->output[row * rows->output_stride + lane] = (int8_t)code;
        }
    }
}
