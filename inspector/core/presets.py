"""The pipeline settings in which each vendor's firmware differs from the defaults."""

from collections.abc import Mapping


def _make_postprocess_edits(**settings: object) -> dict[str, object]:
    return {f"postprocess.{name}": value for name, value in settings.items()}


PRESETS: Mapping[str, Mapping[str, object]] = {
    "exact": {},
    "m55": _make_postprocess_edits(arithmetic="m55", whole_pixels="size", max_candidates=64),
    "ultralytics": _make_postprocess_edits(iou=0.7, max_boxes=300) | {"input.fit": "letterbox"},
    "st": _make_postprocess_edits(conf=0.4, iou=0.5, threshold="nearest-code", max_per_class=10)
    | {"input.fit": "crop", "head.convention": "st"},
    "himax": _make_postprocess_edits(agnostic=True, overlap="corner-as-centre", max_boxes=40),
    "sscma": _make_postprocess_edits(agnostic=True) | {"head.convention": "sscma"},
    "esp-dl": _make_postprocess_edits(
        iou=0.7, agnostic=True, whole_pixels="corners", overlap="plus-one", max_boxes=10
    ),
    "openmv": _make_postprocess_edits(
        conf=0.6, threshold="above", nms="soft", agnostic=True, whole_pixels="size"
    )
    | {"head.convention": "openmv"},
}
