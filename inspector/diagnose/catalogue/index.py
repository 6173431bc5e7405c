"""Every cause of the catalogue by its id, in the order of the pipeline's stages."""

from collections.abc import Mapping

from inspector.diagnose.catalogue import boxes, capture, inputs, layers, outputs
from inspector.diagnose.result import Cause, Stage

_ROWS = [
    row
    for module in (inputs, layers, outputs, boxes, capture)
    for row in vars(module).values()
    if isinstance(row, Cause)
]
CAUSES: Mapping[str, Cause] = {
    row.id: row for stage in Stage for row in _ROWS if row.stage is stage
}
