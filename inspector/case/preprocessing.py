"""Computing a model's input tensor from an image file."""

from pathlib import Path

from inspector.case.front_ends import select_front_end
from inspector.case.input_file import load_input_file
from inspector.case.opening import StrPath, open_case
from inspector.core.pipeline import Edits
from inspector.core.tensor import Array
from inspector.model import Graph


def preprocess_image(
    model: StrPath | Graph,
    image: StrPath,
    *,
    profile: StrPath | None = None,
    settings: Edits | None = None,
) -> Array:
    """Return `image` resized, normalized and quantized, in the shape and type of the model's input.

    The result is what `simulate` takes. `profile` and `settings` are as for `open_case`.
    Raises `CaptureError` if `image` cannot be decoded.
    """
    case = open_case(model=model, profile=profile, settings=settings)
    case.check_conflicts()
    source = load_input_file(Path(image), "source").read_source()
    spec = case.inputs.require_model().signature.inputs[0]
    return select_front_end(source, case.pipeline).compute_input(source, spec, case.pipeline)
