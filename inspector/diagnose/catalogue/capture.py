"""Causes in the capture itself and in the model file."""

from inspector.diagnose.result import Cause, Stage

CRASH = Cause(
    "crash",
    Stage.CAPTURE,
    "The board crashed",
    "Remove the cause of the exception first; nothing after it can be trusted.",
    is_root=True,
)
MODEL_MISCOMPILED = Cause(
    "model-miscompiled",
    Stage.MODEL,
    "The compiled model differs from its source",
    "Check that this file was compiled from this source, then compile it with another version of "
    "Vela.",
    is_root=True,
)
MODEL_MISMATCH = Cause(
    "model-mismatch",
    Stage.MODEL,
    "Another model on the board",
    "Flash the model that is open, or open the one that was flashed.",
)
MODEL_INVALID = Cause(
    "model-invalid",
    Stage.MODEL,
    "The runtime cannot run the model",
    "Correct what the runtime reports; no result is valid until then.",
    is_root=True,
)
SHARED_SCALE = Cause(
    "shared-scale",
    Stage.MODEL,
    "Scores share a coarse scale",
    "Export the model with normalized boxes, or with a separate output for the scores.",
)
SCORE_CAPPED = Cause(
    "score-capped",
    Stage.MODEL,
    "Scores capped by the zero point",
    "Quantize again, calibrating on images that contain the objects.",
)
