"""The commands of an Ethos-U55 or U65 stream, by bits 0 to 9 and 14 of their first word."""

from enum import IntEnum

HAS_PAYLOAD = 0x4000
CODE_MASK = 0xC3FF


class Opcode(IntEnum):
    STOP = 0x00
    IRQ = 0x01
    CONV = 0x02
    DEPTHWISE = 0x03
    POOL = 0x05
    ELEMENTWISE = 0x06
    DMA = 0x10
    DMA_WAIT = 0x11
    KERNEL_WAIT = 0x12
    PMU_MASK = 0x13


class Register(IntEnum):
    """A name that ends in `_M1` holds its value minus 1."""

    PAD_TOP = 0x100
    PAD_LEFT = 0x101
    PAD_RIGHT = 0x102
    PAD_BOTTOM = 0x103
    IFM_DEPTH_M1 = 0x104
    IFM_PRECISION = 0x105
    IFM_UPSCALE = 0x107
    IFM_ZERO_POINT = 0x109
    IFM_TILE_WIDTH_M1 = 0x10A
    OFM_WIDTH_M1 = 0x111
    OFM_HEIGHT_M1 = 0x112
    OFM_DEPTH_M1 = 0x113
    OFM_PRECISION = 0x114
    OFM_BLOCK_DEPTH_M1 = 0x117
    OFM_ZERO_POINT = 0x118
    OFM_TILE_WIDTH_M1 = 0x11A
    KERNEL_WIDTH_M1 = 0x120
    KERNEL_HEIGHT_M1 = 0x121
    KERNEL_STRIDE = 0x122
    PARALLEL_MODE = 0x123
    ACTIVATION = 0x125
    ACTIVATION_MIN = 0x126
    ACTIVATION_MAX = 0x127
    WEIGHT_REGION = 0x128
    SCALE_REGION = 0x129
    DMA_SOURCE_REGION = 0x130
    DMA_DESTINATION_REGION = 0x131
    IFM2_BROADCAST = 0x180
    IFM2_SCALAR = 0x181
    IFM2_PRECISION = 0x185
    IFM2_ZERO_POINT = 0x189
    IFM2_TILE_WIDTH_M1 = 0x18A
    IFM_BASE = 0x4000
    OFM_BASE = 0x4010
    WEIGHT_BASE = 0x4020
    OFM_SCALE = 0x4024
    OPA_SCALE = 0x4025
    OPB_SCALE = 0x4026
    DMA_SOURCE = 0x4030
    DMA_DESTINATION = 0x4031
    DMA_LENGTH = 0x4032
    IFM2_BASE = 0x4080
    WEIGHT1_BASE = 0x4090


# The registers of a feature map, relative to its first tile register.
LEFT_TILE_HEIGHT_M1, RIGHT_TILE_HEIGHT_M1, REGION = 1, 2, 5
# The same, relative to the first of its four base registers.
STRIDE_X, STRIDE_Y, STRIDE_C = 4, 5, 6
# Relative to a core's weight base register.
WEIGHT_LENGTH, SCALE_BASE, SCALE_LENGTH = 1, 2, 3

KNOWN_REGISTERS = frozenset(
    (
        *range(0x100, 0x134),
        *range(0x180, 0x190),
        *range(0x4000, 0x4035),
        *range(0x4080, 0x4094),
    )
)
