"""The table of segments, and running it on one frame.

A segment lies between two points of the pipeline that a capture can observe. Its check starts from
the board's own input to it, so an inherited error is never reported. A check only adds results.
"""

from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, replace

from inspector.core.pipeline import TABLES
from inspector.diagnose.context import BoardRun, CheckResult, CheckResults, DiagnosisContext
from inspector.diagnose.result import Diagnosis, Remark
from inspector.diagnose.segments import (
    boxes,
    capture,
    input_tensor,
    layers,
    model,
    network,
    npu_arena,
)
from inspector.diagnose.summary import summarize_results


@dataclass(frozen=True)
class PipelineSegment:
    """A segment that `runs_network` is slow, and depends on no post-processing setting."""

    check: Callable[[DiagnosisContext], CheckResults]
    runs_network: bool = False


SEGMENTS = (
    PipelineSegment(capture.check_capture),
    PipelineSegment(model.check_model_identity),
    PipelineSegment(input_tensor.check_input, runs_network=True),
    PipelineSegment(network.check_network, runs_network=True),
    PipelineSegment(npu_arena.check_npu_arena, runs_network=True),
    PipelineSegment(layers.check_model_crc),
    PipelineSegment(model.check_quantization),
    PipelineSegment(boxes.check_boxes),
    PipelineSegment(model.check_runtime_error),
    PipelineSegment(capture.check_completeness),
)

SegmentCache = MutableMapping[PipelineSegment, tuple[CheckResult, ...]]


def run_segments(context: DiagnosisContext, cache: SegmentCache) -> Diagnosis:
    """Diagnose `context.frame`. `cache` holds the results of the segments that run the network."""
    for segment in SEGMENTS:
        results = cache[segment] if segment in cache else tuple(segment.check(context))
        if segment.runs_network:
            cache[segment] = results
        context = apply_results(context, results)
    return summarize_results(context)


def apply_results(context: DiagnosisContext, results: tuple[CheckResult, ...]) -> DiagnosisContext:
    board, pipeline = context.board, context.pipeline
    for result in results:
        if isinstance(result, BoardRun):
            board = result
        elif isinstance(result, Remark) and result.edits:
            edits = {
                key: value for key, value in result.edits.items() if key.split(".")[0] in TABLES
            }
            pipeline = pipeline.edit(edits, "log")
    return replace(context, board=board, pipeline=pipeline, results=(*context.results, *results))
