"""Corrupting the bytes of a tensor."""

import numpy as np

from inspector.core.tensor import Array
from inspector.diagnose.fits.memory import CACHE_LINE_BYTES, to_bytes


def insert_old_lines(values: Array, old: Array, fraction: float, rng: np.random.Generator) -> Array:
    """Return `values` with `fraction` of its cache lines holding the bytes of `old`."""
    content = to_bytes(values)
    line_count = -(-content.size // CACHE_LINE_BYTES)
    is_stale = np.zeros(line_count, np.bool_)
    is_stale[rng.choice(line_count, max(1, int(line_count * fraction)), replace=False)] = True
    mask = is_stale.repeat(CACHE_LINE_BYTES)[: content.size]
    mixed = np.where(mask, np.resize(to_bytes(old), content.size), content)
    return mixed.view(values.dtype).reshape(values.shape)
