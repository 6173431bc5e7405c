"""The pipeline settings. Each class is a table of the profile, and each field a key."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

Fraction = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]
Count = Annotated[int, Meta(ge=0)]
Dimension = Annotated[int, Meta(ge=1, le=8192)]

Fit = Literal["stretch", "letterbox", "crop"]
Resize = Literal[
    "bilinear", "nearest", "bicubic", "box", "lanczos", "opencv-bilinear", "opencv-nearest"
]
Rounding = Literal["double", "single", "shift"]
AnchorUnits = Literal["cells", "pixels", "normalized"]
Nms = Literal["greedy", "soft", "merge", "none"]


@dataclass(frozen=True)
class InputSettings:
    """Image to input tensor. A pixel p becomes (low + p / 255 × (high − low) − mean) / std."""

    size: tuple[Dimension, Dimension] | None = None
    fit: Fit = "stretch"
    resize: Resize = "bilinear"
    padding: Annotated[int, Meta(ge=0, le=255)] = 114
    channels: Literal["rgb", "bgr"] = "rgb"
    range: tuple[Finite, Finite] = (0.0, 1.0)
    mean: tuple[Finite, Finite, Finite] = (0.0, 0.0, 0.0)
    std: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class AudioSettings:
    """Audio clip to input tensor. `window`, `hop` and `fft` are in samples.

    `mfcc` = 0 gives log-mel features. The network receives `length` samples, from `start` seconds
    into the clip. `axes` is the axis order of the input tensor.
    """

    sample_rate: Annotated[int, Meta(ge=1000, le=384_000)] = 16000
    window: Dimension = 480
    hop: Dimension = 320
    fft: Dimension = 512
    mel_bins: Dimension = 40
    mel_range: tuple[Finite, Positive] = (20.0, 4000.0)
    mfcc: Count = 0
    normalize: Literal["peak", "absolute-peak", "none"] = "none"
    gain: Annotated[float, Meta(gt=0, le=1e12)] = 1.0
    pre_emphasis: Fraction = 0.0
    taper: Literal["hann", "hann-symmetric", "hamming", "hamming-symmetric", "none"] = "hann"
    spectrum: Literal["magnitude", "power"] = "magnitude"
    log: Literal["ln", "log2", "log10", "db"] = "ln"
    log_offset: Positive = 1e-6
    dct: Literal["tensorflow", "orthonormal", "unscaled"] = "tensorflow"
    axes: Literal["time-feature", "feature-time"] = "time-feature"
    length: Annotated[int, Meta(ge=1, le=1 << 24)] | None = None
    start: Annotated[float, Meta(ge=-1e5, le=1e5)] = 0.0


@dataclass(frozen=True)
class NetworkSettings:
    rounding: Rounding = "double"


@dataclass(frozen=True)
class HeadSettings:
    """Output tensors to candidates. None selects the head's default.

    `class_count` excludes the background, keypoints and mask coefficients. `keypoint_shape` is the
    keypoint count and the fields per keypoint. `convention` selects a vendor's score formulas.
    """

    kind: str | None = None
    anchors: tuple[tuple[tuple[Positive, Positive], ...], ...] | None = None
    box_units: Literal["normalized", "pixels"] | None = None
    box_origin: Literal["centre", "corner"] = "centre"
    box_axes: Literal["xy", "yx"] = "xy"
    score: Literal["objectness", "class", "product"] | None = None
    score_max: Positive = 1.0
    sigmoids: Literal[0, 1, 2] | None = None
    priors: tuple[tuple[Finite, Finite, Finite, Finite], ...] | None = None
    prior_scales: tuple[Positive, Positive, Positive, Positive] = (10.0, 10.0, 5.0, 5.0)
    anchor_units: AnchorUnits | None = None
    class_count: Annotated[int, Meta(ge=1)] | None = None
    keypoint_shape: tuple[Dimension, Literal[2, 3]] | None = None
    convention: Literal["st", "openmv", "sscma"] | None = None


@dataclass(frozen=True)
class PostprocessSettings:
    """Candidates to boxes. A `max_*` value of 0 means unlimited."""

    preset: str = "exact"
    conf: Fraction = 0.25
    iou: Fraction = 0.45
    agnostic: bool = False
    nms: Nms = "greedy"
    max_candidates: Count = 0
    max_boxes: Count = 0
    max_per_class: Count = 0
    arithmetic: Literal["float64", "m55"] = "float64"
    threshold: Literal["at-least", "above", "nearest-code"] = "at-least"
    whole_pixels: Literal["no", "size", "corners"] = "no"
    overlap: Literal["plain", "corner-as-centre", "centre-as-corner", "plus-one"] = "plain"
