"""The network as a table, which both the training and the export read."""

from dataclasses import dataclass

import numpy as np

from testkit.scenes.generator import CLASS_NAMES

INPUT_SIZE = 128
STRIDES = (8, 16, 32)


@dataclass(frozen=True)
class LayerDefinition:
    """One layer. `conv` and `depthwise` end in batch norm and ReLU; `head` is a linear 1×1."""

    name: str
    kind: str
    sources: tuple[str, ...]
    filters: int = 0
    kernel: int = 3
    stride: int = 1


LAYERS = (
    LayerDefinition("stem", "conv", ("image",), 16, stride=2),
    LayerDefinition("down4", "conv", ("stem",), 24, stride=2),
    LayerDefinition("down8", "conv", ("down4",), 40, stride=2),
    LayerDefinition("block8", "conv", ("down8",), 40),
    LayerDefinition("sum8", "add", ("down8", "block8")),
    LayerDefinition("down16", "conv", ("sum8",), 56, stride=2),
    LayerDefinition("block16", "conv", ("down16",), 56),
    LayerDefinition("sum16", "add", ("down16", "block16")),
    LayerDefinition("down32", "conv", ("sum16",), 64, stride=2),
    LayerDefinition("pool32", "pool", ("down32",)),
    LayerDefinition("join32", "concat", ("down32", "pool32")),
    LayerDefinition("neck32", "conv", ("join32",), 64, kernel=1),
    LayerDefinition("up16", "upsample", ("neck32",)),
    LayerDefinition("join16", "concat", ("up16", "sum16")),
    LayerDefinition("mix16", "conv", ("join16",), 56, kernel=1),
    LayerDefinition("spread16", "depthwise", ("mix16",)),
    LayerDefinition("neck16", "conv", ("spread16",), 56, kernel=1),
    LayerDefinition("up8", "upsample", ("neck16",)),
    LayerDefinition("join8", "concat", ("up8", "sum8")),
    LayerDefinition("mix8", "conv", ("join8",), 32, kernel=1),
    LayerDefinition("neck8", "conv", ("mix8",), 40),
    *(
        LayerDefinition(f"{part}{stride}", "head", (f"neck{stride}",), filters, kernel=1)
        for part, filters in (("distances", 4), ("logits", len(CLASS_NAMES)))
        for stride in STRIDES
    ),
)


def compute_anchors() -> np.ndarray:
    """Return [336, 3]: each cell's centre x, centre y and size, normalized to the input."""
    cells = [
        (column + 0.5, row + 0.5, 1.0) * np.array(stride / INPUT_SIZE)
        for stride in STRIDES
        for row in range(INPUT_SIZE // stride)
        for column in range(INPUT_SIZE // stride)
    ]
    return np.array(cells, np.float32)
