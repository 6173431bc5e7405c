"""LoRa time on air, by the formula in Semtech's datasheets."""

import math

BANDWIDTH_HZ = 125_000
_PREAMBLE_SYMBOLS = 8
_SYMBOLS_PER_BLOCK = 5  # coding rate 4/5
_LOW_RATE_SYMBOL_S = 0.016


def compute_airtime(payload_bytes: int, spreading_factor: int) -> float:
    """Return the time on air in seconds, with an explicit header and a CRC.

    Symbols longer than 16 ms enable low-data-rate optimisation.
    """
    symbol_s = (1 << spreading_factor) / BANDWIDTH_HZ
    bit_count = 8 * payload_bytes - 4 * spreading_factor + 28 + 16
    bits_per_block = 4 * (spreading_factor - 2 * (symbol_s > _LOW_RATE_SYMBOL_S))
    block_count = max(math.ceil(bit_count / bits_per_block), 0)
    return (_PREAMBLE_SYMBOLS + 4.25 + 8 + block_count * _SYMBOLS_PER_BLOCK) * symbol_s
