"""Search of a log for its dumps: scan the fragments, skip telemetry, and join the rest."""

from inspector.captures.boxes.index import BoxIndex
from inspector.captures.boxes.unparsed import subtract_spans
from inspector.captures.options import CaptureOptions
from inspector.captures.text.blocks import scan_fragments
from inspector.captures.text.fragments import DumpFragment, ParseContext
from inspector.captures.text.joining import join_fragments
from inspector.captures.text.selection import FragmentSelector
from inspector.captures.text.telemetry import TelemetryFilter
from inspector.core.signature import Signature

_TELEMETRY_SAMPLE_COUNT = 4500
"""The number of fragments in which telemetry is searched for at a time."""


def find_dumps(
    text: bytes, box_index: BoxIndex, signature: Signature, options: CaptureOptions
) -> tuple[list[DumpFragment], int | None]:
    """Return the dumps outside the box lines of `text`, and the offset of any telemetry."""
    min_value_count = min([4, *(spec.size for spec in signature.outputs)])
    context = ParseContext(radix=options.radix, min_value_count=min_value_count)
    telemetry = TelemetryFilter(text, FragmentSelector(signature, options.address))
    samples: list[DumpFragment] = []
    while True:
        spans = subtract_spans(box_index.iterate_other_spans(), telemetry.long_runs)
        fragments: list[DumpFragment] = []
        next_search = _TELEMETRY_SAMPLE_COUNT
        for fragment in scan_fragments(text, telemetry.filter_spans(spans), context):
            fragments.append(fragment)
            if len(fragments) == next_search:
                if telemetry.learn_formats(fragments[-_TELEMETRY_SAMPLE_COUNT:]):
                    samples = fragments[-_TELEMETRY_SAMPLE_COUNT:]
                    break
                next_search *= 4  # a log of real tensors pays for only a few searches
        else:
            break
    if not (fragments or box_index.frame_offsets):
        fragments = samples  # so that the error gives their size
    return join_fragments(fragments, signature), telemetry.first_offset
