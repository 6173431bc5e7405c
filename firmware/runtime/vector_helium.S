/* vector.h in Helium. Assembly, because GCC 12 makes no tail-predicated loops from intrinsics,
 * and cannot keep eight dot products in registers. */
#if defined(__ARM_FEATURE_MVE)

    .syntax unified
    .thumb

.macro function name
    .section .text.\name, "ax", %progbits
    .global \name
    .type \name, %function
    .p2align 2
\name:
.endm

.macro end name
    .size \name, . - \name
.endm

/* Two pixels by four channels. VMLADAVA accumulates only into the eight even registers, and all
 * are in use, including LR. So the loop is unrolled, not counted in LR, and entered part-way. */
#define STEP_BYTES (14 * 4)
#define STEPS_LOG2 5
#define STEPS (1 << STEPS_LOG2)

function vector_convolve
    push    {r4-r11, lr}
    ldm     r0, {r3, r5-r9, r12}        @ the fields of vector_group, in order
    mov     r0, r8
    mov     r1, r7
    rsb     r4, r12, r5, lsl #1         @ from the end of a patch to the same patch of the next pair
    add     r6, r9, r6, lsl #5          @ the end of the sums
    push    {r0, r1, r4, r6}
    add     r5, r3                      @ r3, r5: the two patches
    add     r7, r7, r12, lsl #2         @ r7: the end of the weights
    rsb     r12, r12, #0
    ubfx    r12, r12, #4, #STEPS_LOG2   @ steps to skip in the first iteration
    mov     r8, #STEP_BYTES
    adr     r11, 2f + 1
    mla     r11, r12, r8, r11
1:  ldm     r0, {r0, r2, r4, r6, r8, r10, r12, lr}
    bx      r11
    .p2align 2
2:  .rept STEPS
    vldrb.8     q0, [r3], #16
    vldrb.8     q2, [r1], #16
    vmladava.s8 r0, q0, q2
    vldrb.8     q1, [r5], #16
    vmladava.s8 r8, q1, q2
    vldrb.8     q3, [r1], #16
    vmladava.s8 r2, q0, q3
    vldrb.8     q2, [r1], #16
    vmladava.s8 r10, q1, q3
    vmladava.s8 r4, q0, q2
    vldrb.8     q3, [r1], #16
    vmladava.s8 r12, q1, q2
    vmladava.s8 r6, q0, q3
    vmladava.s8 lr, q1, q3
    .endr
    cmp     r1, r7
    bne     2b
    stm     r9!, {r0, r2, r4, r6, r8, r10, r12, lr}
    ldm     sp, {r0, r1, r4, r6}
    add     r3, r4
    add     r5, r4
    cmp     r9, r6
    bne     1b
    add     sp, #16
    pop     {r4-r11, pc}
end vector_convolve

/* Two pixels by eight channels: q0 and q2 sum the even channels, q1 and q3 the odd ones. */
.macro depthwise_tap
    ldrd    r0, r1, [r4], #8
    vldrb.s16   q4, [r2], #8
    add     r0, r5
    vldrb.s16   q5, [r0]
    vmullb.s16  q6, q5, q4
    vadd.i32    q0, q0, q6
    vmullt.s16  q6, q5, q4
    add     r1, r5
    vldrb.s16   q5, [r1]
    vadd.i32    q1, q1, q6
    vmullb.s16  q6, q5, q4
    vadd.i32    q2, q2, q6
    vmullt.s16  q6, q5, q4
    vadd.i32    q3, q3, q6
.endm
#define TAP_BYTES (12 * 4 + 2 * 2)
#define TAPS 9                          /* the loop is unrolled for 3×3, and entered part-way */

function vector_depthwise
    push    {r4-r11, lr}
    vpush   {d8-d13}
    ldm     r0, {r4-r10}                @ the fields of vector_group, in order
    mov     r0, #TAPS
    add     r1, r10, #TAPS - 1
    udiv    r3, r1, r0                  @ iterations
    mul     r1, r3, r0
    sub     r1, r10                     @ taps to skip in the first iteration
    mov     r0, #TAP_BYTES
    adr     r11, 2f + 1
    mla     r11, r1, r0, r11
1:  vldrw.32    q0, [r8]
    vmov        q2, q0
    vldrw.32    q1, [r8, #16]
    vmov        q3, q1
    mov     r2, r7
    mov     lr, r3
    bx      r11
    .p2align 2
2:  .rept TAPS
    depthwise_tap
    .endr
    le      lr, 2b
    vst20.32    {q0, q1}, [r9]
    vst21.32    {q0, q1}, [r9]!
    vst20.32    {q2, q3}, [r9]
    vst21.32    {q2, q3}, [r9]!
    subs    r6, #1
    bne     1b
    vpop    {d8-d13}
    pop     {r4-r11, pc}
end vector_depthwise

/* Four columns at a time. A negative offset is out of range as an unsigned value, too. */
function vector_locate_taps
    push    {r4-r11, lr}
    ldm     r0, {r0, r2-r10}            @ input, padding, x in r3-r6, y in r7-r10
    vdup.32     q2, r2
    movs    r2, #0
    vidup.u32   q0, r2, #1
    vshl.i32    q3, q0, #3              @ offsets into the pointers
    vmul.i32    q0, q0, r4
    vadd.i32    q0, q0, r3              @ offsets into a row
    lsl     r11, r5, #3                 @ from one row of pointers to the next
1:  mov     r2, r1
    mov     r3, r7
    dls     lr, r9
2:  vmov        q1, q2
    cmp     r3, r10
    bhs     3f
    add     r12, r0, r3
    vadd.i32    q1, q0, r12
    vpt.u32     cs, q0, r6
    vmovt       q1, q2
3:  vctp.32     r5
    vpst
    vstrwt.32   q1, [r2, q3]
    add     r2, r11
    add     r3, r8
    le      lr, 2b
    subs    r5, #4
    ble     4f
    lsls    r2, r4, #2
    vadd.i32    q0, q0, r2
    adds    r1, #32
    b       1b
4:  pop     {r4-r11, pc}
end vector_locate_taps

/* VRSHL rounds ties up. Subtracting 1 from negative values first rounds them away from zero. */
.macro requantize_vector keeps_negatives
    vqrdmulh.s32 q0, q0, q2
    .if \keeps_negatives
    vshr.s32    q1, q0, #31
    vqadd.s32   q0, q0, q1
    .endif
    vrshl.s32   q0, q0, q3
    vadd.i32    q0, q0, r6
    vmax.s32    q0, q0, q4
    vmin.s32    q0, q0, q5
.endm

.macro requantize_row keeps_negatives, sums_stride
    vldrw.32    q0, [r0], #\sums_stride
    requantize_vector \keeps_negatives
    vstrb.32    q0, [r2]
    add     r2, r3
.endm

/* Rows of four lanes: four rows per iteration, and then the remainder. */
.macro requantize_full_rows keeps_negatives, sums_stride
    lsrs    r5, r4, #2
    wls     lr, r5, 2f
1:  .rept 4
    requantize_row \keeps_negatives, \sums_stride
    .endr
    le      lr, 1b
2:  and     r4, #3
    wls     lr, r4, 4f
3:  requantize_row \keeps_negatives, \sums_stride
    le      lr, 3b
4:  vpop    {d8-d11}
    pop     {r4-r7, pc}
.endm

.macro requantize_rows keeps_negatives
    cmp     r5, #4
    bne     6f
    cmp     r1, #16
    bne     5f
    requantize_full_rows \keeps_negatives, 16
5:  requantize_full_rows \keeps_negatives, 32
6:  vctp.32     r5
    dls     lr, r4
1:  vldrw.32    q0, [r0]
    add     r0, r1
    requantize_vector \keeps_negatives
    vpst
    vstrbt.32   q0, [r2]
    add     r2, r3
    le      lr, 1b
    vpop    {d8-d11}
    pop     {r4-r7, pc}
.endm

function vector_requantize
    push    {r4-r7, lr}
    vpush   {d8-d11}
    ldm     r0, {r0-r7}                 @ sums, stride, output, stride, rows, lanes, scales, codes
    vldrw.32    q2, [r6]
    vldrw.32    q3, [r6, #16]
    ldm     r7, {r6, r7, r12}           @ zero point, low, high
    vdup.32     q4, r7
    vdup.32     q5, r12
    cmp     r7, r6
    bge     7f                          @ a ReLU clamps negative values however they round
    requantize_rows 1
7:  requantize_rows 0
end vector_requantize

/* The loop over `vector_runs`. `body` moves one vector of `bits`-bit lanes from r6 to r7. */
.macro for_each_run bits, body
    push    {r4-r7, lr}
    ldm     r0, {r0-r5}                 @ source, stride, destination, stride, rows, run_bytes
1:  mov     r6, r0
    mov     r7, r2
    dlstp.\bits lr, r5
2:  \body
    letp    lr, 2b
    add     r0, r1
    add     r2, r3
    subs    r4, #1
    bne     1b
    pop     {r4-r7, pc}
.endm

.macro copy_vector
    vldrb.8     q0, [r6], #16
    vstrb.8     q0, [r7], #16
.endm

.macro accumulate_max
    vldrb.8     q0, [r6], #16
    vldrb.8     q1, [r7]
    vmax.s8     q0, q0, q1
    vstrb.8     q0, [r7], #16
.endm

.macro accumulate_sum
    vldrb.s32   q0, [r6], #4
    vldrw.32    q1, [r7]
    vadd.i32    q0, q0, q1
    vstrw.32    q0, [r7], #16
.endm

function vector_copy
    for_each_run 8, copy_vector
end vector_copy

function vector_copy_bytes
    push    {r4, lr}
    ldm     r0, {r0-r4}                 @ source, stride, destination, stride, rows
    mov     r12, #0
    vidup.u32   q0, r12, #1
    vmul.i32    q1, q0, r1
    vmul.i32    q2, q0, r3
    dlstp.32 lr, r4
1:  vldrb.u32   q0, [r0, q1]
    add     r0, r0, r1, lsl #2
    vstrb.32    q0, [r2, q2]
    add     r2, r2, r3, lsl #2
    letp    lr, 1b
    pop     {r4, pc}
end vector_copy_bytes

function vector_accumulate_max
    for_each_run 8, accumulate_max
end vector_accumulate_max

function vector_accumulate_sum
    for_each_run 32, accumulate_sum
end vector_accumulate_sum

function vector_add
    push    {r4-r6, lr}
    ldm     r0, {r3-r6}                 @ first, second, sums, count
    dlstp.32 lr, r6
1:  vldrb.u32   q0, [r3], #4
    vldrw.32    q1, [r1, q0, uxtw #2]
    vldrb.u32   q0, [r4], #4
    vldrw.32    q2, [r2, q0, uxtw #2]
    vadd.i32    q1, q1, q2
    vstrw.32    q1, [r5], #16
    letp    lr, 1b
    pop     {r4-r6, pc}
end vector_add

function vector_multiply
    push    {r4-r6, lr}
    ldm     r0, {r3-r6}                 @ first, second, sums, count
    dlstp.32 lr, r6
1:  vldrb.s32   q0, [r3], #4
    vadd.i32    q0, q0, r1
    vldrb.s32   q1, [r4], #4
    vadd.i32    q1, q1, r2
    vmul.i32    q0, q0, q1
    vstrw.32    q0, [r5], #16
    letp    lr, 1b
    pop     {r4-r6, pc}
end vector_multiply

function vector_multiply_matrix
    push    {r4-r9, lr}
    ldm     r0, {r6-r9}                 @ first, second, sums, count
1:  mov     r4, r6
    mov     r5, r7
    movs    r0, #0
    dlstp.16 lr, r3
2:  vldrb.s16   q0, [r4], #8
    vadd.i16    q0, q0, r1
    vldrb.s16   q1, [r5], #8
    vadd.i16    q1, q1, r2
    vmladava.s16 r0, q0, q1
    letp    lr, 2b
    str     r0, [r8], #4
    add     r7, r3
    subs    r9, #1
    bne     1b
    pop     {r4-r9, pc}
end vector_multiply_matrix

/* Loads into q1 the exponentials, from the table at `table`, of four codes. q2 is the maximum. */
.macro load_exponentials input, table
    vldrb.s32   q0, [\input], #4
    vsub.i32    q0, q2, q0
    vldrw.32    q1, [\table, q0, uxtw #2]
.endm

function vector_sum_exponentials
    push    {r4, lr}
    ldm     r0, {r1-r3}                 @ input, depth, exponentials
    mvn     r4, #127
    mov     r12, r1
    dlstp.8 lr, r2
1:  vldrb.8     q0, [r12], #16
    vmaxv.s8    r4, q0
    letp    lr, 1b
    str     r4, [r0, #12]
    vdup.32     q2, r4
    movs    r0, #0
    dlstp.32 lr, r2
2:  load_exponentials r1, r3
    vrshr.u32   q1, q1, #12             @ SOFTMAX_SUM_BITS
    vaddva.u32  r0, q1
    letp    lr, 2b
    pop     {r4, pc}
end vector_sum_exponentials

function vector_scale_exponentials
    push    {r4-r6, lr}
    ldm     r0, {r0, r4-r6}             @ input, depth, exponentials, max_code
    vdup.32     q2, r6
    vmov.i32    q3, #127
    negs    r3, r3
    mvn     r6, #127
    dlstp.32 lr, r4
1:  load_exponentials r0, r5
    vqrdmulh.s32 q1, q1, r2
    vrshl.s32   q1, r3
    vadd.i32    q1, q1, r6
    vmin.s32    q1, q1, q3
    vstrb.32    q1, [r1], #4
    letp    lr, 1b
    pop     {r4-r6, pc}
end vector_scale_exponentials

function vector_lookup
    push    {lr}
    dlstp.8 lr, r3
1:  vldrb.8     q0, [r1], #16
    vldrb.u8    q1, [r2, q0]
    vstrb.8     q1, [r0], #16
    letp    lr, 1b
    pop     {pc}
end vector_lookup

#endif
