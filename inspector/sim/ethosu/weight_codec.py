"""Decompressing an Ethos-U weight stream.

A stream is a series of slices. Each holds Golomb-Rice codes of palette indices, optionally
interleaved with those of zero runs, in chunks. A chunk has the unary parts of up to 12 symbols,
followed by the remainders of the previous chunk's symbols. Only the chunks' positions are found
sequentially; their content is then decoded as arrays.
"""

from dataclasses import dataclass, field

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.layer import require

_NO_ZERO_RUNS, _END_OF_STREAM, _UNCOMPRESSED = 6, 7, 7
_CHUNK_BITS, _CHUNK_MASK = 12, 0xFFF
_MAX_INDEX_COUNT = 512
_MAX_LEAD = 8  # how far the weights may run ahead of the zero runs
_BITS = (np.arange(1 << _CHUNK_BITS)[:, None] >> np.arange(_CHUNK_BITS) & 1).astype(np.uint8)
# By a chunk's first bits: how many set bits precede each, its length, and its second bits' mask.
_RANKS = (_BITS.cumsum(1) - _BITS).astype(np.uint16)
_CHUNK_LENGTH_ARRAY = _CHUNK_BITS + _BITS.sum(1, dtype=np.int64)
_CHUNK_LENGTHS: list[int] = _CHUNK_LENGTH_ARRAY.tolist()
_SECOND_MASKS = [(1 << length) - (1 << _CHUNK_BITS) for length in _CHUNK_LENGTHS]
_NO_MASKS = [0] * len(_SECOND_MASKS)


@dataclass
class _Symbols:
    """The chunks of one kind of symbol in a slice, each with the position of its remainders."""

    count: int
    remainder_bits: int
    width: int
    is_unary: bool = True
    is_truncated: bool = False
    first_bits: list[int] = field(default_factory=list)
    second_bits: list[int] = field(default_factory=list)
    remainder_positions: list[int] = field(default_factory=list)


class _StreamReader:
    def __init__(self, content: bytes) -> None:
        # The 8 bytes that start at each byte, so that one lookup gives at least 57 bits.
        windows = np.ndarray(len(content) + 1, "<u8", content + bytes(8), 0, (1,))
        self._windows = windows.astype(np.uint64)
        self._window_list = self._windows.data
        self.position, self.bit_count = 0, 8 * len(content)

    def read_bits(self, count: int) -> int:
        position = self.position
        self.position += count
        return self._window_list[position >> 3] >> (position & 7) & (1 << count) - 1

    def read_palette(self) -> tuple[Array, int]:
        """Return the weight of each index, and the width of an uncompressed index."""
        direct_offset, size = self.read_bits(5), self.read_bits(5)
        size, entry_bits = size + bool(size), self.read_bits(3) + 2
        codes = np.arange(direct_offset - size, direct_offset - size + _MAX_INDEX_COUNT)
        positions = self.position + entry_bits * np.arange(size)
        codes[:size] = self._read_windows(positions) & (1 << entry_bits) - 1
        self.position += entry_bits * size
        weights = (codes >> 1) * (1 - 2 * (codes & 1))  # the sign is the low bit
        return weights.astype(np.int16), (size - 1).bit_length() if size else entry_bits

    def decode_plain_slice(self, symbols: _Symbols) -> Array:
        """Decode unary symbols with no zero runs, which most of a model's weights are.

        This loop dominates the time to open a compiled model, so it finds only the chunks' starts.
        """
        windows, position, width = self._window_list, self.position, symbols.remainder_bits
        second_masks = _NO_MASKS if symbols.is_truncated else _SECOND_MASKS
        start_list: list[int] = []
        add_start, remaining, count = start_list.append, symbols.count, 0
        while remaining > 0:
            add_start(position)
            bits = windows[position >> 3] >> (position & 7)
            first = bits & _CHUNK_MASK
            position += _CHUNK_LENGTHS[first] + count * width
            count = _CHUNK_BITS - (bits & second_masks[first]).bit_count()
            remaining -= count
        self.position = position + (count + remaining) * width
        starts = np.array(start_list)
        chunks = self._read_windows(starts)
        first_bits = chunks & _CHUNK_MASK
        remainder_positions = np.append(starts[1:] + _CHUNK_LENGTH_ARRAY[first_bits[1:]], position)
        second_bits = chunks >> _CHUNK_BITS & _CHUNK_MASK
        return self._decode_chunks(symbols, first_bits, second_bits, remainder_positions)

    def _read_windows(self, positions: Array) -> Array:
        return np.asarray(self._windows.view(np.int64).take(positions >> 3) >> (positions & 7))

    def locate_chunks(self, weights: _Symbols, runs: _Symbols) -> None:
        """Read to the end of a slice of any kind."""
        windows, position = self._window_list, self.position
        weight_total, weight_bits, weight_width = (
            weights.count,
            weights.remainder_bits,
            weights.width,
        )
        run_total, run_bits, run_width = runs.count, runs.remainder_bits, runs.width
        is_unary, is_truncated, run_mask = weights.is_unary, weights.is_truncated, 2**run_width - 1
        add_first, add_second = weights.first_bits.append, weights.second_bits.append
        add_position = weights.remainder_positions.append
        weight_count = run_count = 0
        pending_weights = pending_runs = -1  # symbols whose remainders come next; -1 for no chunk
        while True:
            bits = windows[position >> 3] >> (position & 7)
            lead = weight_count - run_count if run_total else 0
            has_weights = weight_count < weight_total and lead < _MAX_LEAD
            new_weights = new_runs = -1
            first = 0
            if has_weights and is_unary:
                first = bits & _CHUNK_MASK
                bits >>= _CHUNK_BITS
                position += _CHUNK_BITS
            if run_count < run_total and lead >= 0:
                unary = bits & run_mask
                bits >>= run_width
                position += run_width
                runs.first_bits.append(unary)
                new_runs = min(run_width - unary.bit_count(), run_total - run_count)
                run_count += run_width - unary.bit_count()
            if has_weights:
                length = first.bit_count()
                second = bits & (1 << length) - 1
                position += length
                add_first(first)
                add_second(second)
                new_weights = weight_width if is_truncated else weight_width - second.bit_count()
                weight_count += new_weights
                if weight_count > weight_total:
                    new_weights -= weight_count - weight_total
            if pending_weights >= 0:
                add_position(position)
                position += pending_weights * weight_bits
            if pending_runs >= 0:
                runs.remainder_positions.append(position)
                position += pending_runs * run_bits
            if new_weights < 0 and new_runs < 0:
                self.position = position
                return
            pending_weights, pending_runs = new_weights, new_runs

    def decode_values(self, symbols: _Symbols) -> Array:
        lists = symbols.first_bits, symbols.second_bits, symbols.remainder_positions
        return self._decode_chunks(symbols, *(np.array(entries, np.int64) for entries in lists))

    def _decode_chunks(
        self, symbols: _Symbols, first_bits: Array, second_bits: Array, remainder_positions: Array
    ) -> Array:
        steps = _BITS.take(first_bits, 0)[:, : symbols.width].ravel()
        if second_bits.size:  # a second bit extends each set first bit
            seconds = second_bits.astype(np.uint16).repeat(symbols.width)
            seconds >>= _RANKS.take(first_bits, 0)[:, : symbols.width].ravel()
            steps += steps & seconds.astype(np.uint8)
        limit = 3 if symbols.is_truncated else 2 if second_bits.size else 1
        (ends,) = (steps < limit).nonzero()
        require(ends.size >= symbols.count, "a slice of weights is incomplete")
        ends, width = ends[: symbols.count], symbols.remainder_bits
        values = ends.copy()  # each step before a symbol's last one has the value `limit`
        values[1:] -= ends[:-1] + 1
        values *= limit
        values += steps.take(ends)
        if width:
            first_indices = ends.searchsorted(np.arange(0, steps.size, symbols.width))
            positions = (remainder_positions - width * first_indices).take(ends // symbols.width)
            positions += np.arange(0, width * ends.size, width)
            values <<= width
            values |= self._read_windows(positions) & (1 << width) - 1
        return values


def decode_weight_stream(content: bytes, expected_count: int) -> Array:
    """Return `expected_count` weights as int16. Raise ValueError if `content` is damaged."""
    try:
        return _decode_slices(_StreamReader(content), expected_count)
    except IndexError as error:
        raise ValueError("its weight stream is damaged") from error


def _decode_slices(reader: _StreamReader, expected_count: int) -> Array:
    result, offset = np.zeros(expected_count, np.int16), 0
    palette, index_bits = np.zeros(0, np.int16), 0
    while reader.position < reader.bit_count:
        run_bits = reader.read_bits(3)
        if run_bits == _END_OF_STREAM:
            reader.position += -reader.position % 8
            continue
        count, weight_bits = reader.read_bits(15) + 1, reader.read_bits(3)
        is_truncated, has_new_palette = reader.read_bits(1), reader.read_bits(1)
        require(run_bits not in (4, 5) and weight_bits != 6, "its weight stream is damaged")
        if has_new_palette:
            palette, index_bits = reader.read_palette()
        if weight_bits == _UNCOMPRESSED:
            weights = _Symbols(count, index_bits, 8 if index_bits > 5 else 12, is_unary=False)
        else:
            weights = _Symbols(count, weight_bits, 12, is_truncated=bool(is_truncated))
        # A run follows each weight, and with a new palette one also precedes the first.
        run_count = 0 if run_bits == _NO_ZERO_RUNS else count + has_new_palette
        runs = _Symbols(run_count, run_bits, 12 if run_bits < 3 else 8)
        if weights.is_unary and not run_count:
            values = palette.take(reader.decode_plain_slice(weights))
        else:
            reader.locate_chunks(weights, runs)
            values = palette.take(reader.decode_values(weights))
        if run_count:
            zero_counts = reader.decode_values(runs)
            zeros_before = np.cumsum(np.r_[[0][has_new_palette:], zero_counts], dtype=np.int64)
            result[offset + zeros_before[:-1] + np.arange(count)] = values
            offset += int(zeros_before[-1])
        else:
            result[offset : offset + count] = values
        offset += count
    require(offset == expected_count, "its weight stream does not fit its shape")
    return result
