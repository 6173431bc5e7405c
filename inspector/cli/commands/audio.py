import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.cli import options
from inspector.cli.output import get_exit_status, print_json, print_lines, show_progress_bar
from inspector.core.text_table import format_table
from inspector.core.verdict import Verdict

if TYPE_CHECKING:
    from inspector.case.analysis import Analysis

_AudioCommandResult = tuple[dict[str, Any], list[str], Verdict]
"""The JSON result, the text lines and the verdict."""


@click.command("audio")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.FILE)
@options.model_option
@click.option("--tone", is_flag=True, help="Measure a test tone; needs no model.")
@click.option("--hz", type=click.FloatRange(1, 1e6), default=1000, help="The tone's frequency.")
@click.option("--snr", type=float, default=58, help="The minimum signal-to-noise ratio, in dB.")
@click.option("--frame", "frame_number", type=click.IntRange(1), help="Which clip, counted from 1.")
@options.add_setting_options
@options.json_option
def command(
    files: tuple[Path, ...],
    tone: bool,
    hz: float,
    snr: float,
    frame_number: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find the keywords in a clip, or check a microphone with a test tone.

    The files are a clip or captured PCM and, if there is one, the board's dump of its features.
    """
    from inspector.case.analysis import Analysis
    from inspector.case.conversion import select_frame
    from inspector.case.layer_comparison import list_capture_defects

    case = options.open_case_from_flags(files, **flags)
    frame = select_frame(case.inputs, frame_number)
    analysis = Analysis(case, frame, case.pipeline)
    result, lines, verdict = _check_tone(analysis, hz, snr) if tone else _find_keywords(analysis)
    if verdict is Verdict.HEALTHY and list_capture_defects(frame):
        verdict = Verdict.UNDECIDED
    notes = (*frame.losses, *frame.note_messages)
    if as_json:
        print_json(result | {"verdict": verdict, "notes": notes})
    else:
        print_lines([*lines, *(f"Note: {note}" for note in notes)])
    sys.exit(get_exit_status(verdict))


def _check_tone(analysis: "Analysis", hz: float, snr: float) -> _AudioCommandResult:
    from inspector.audio.analysis import require_clip, serialize_tone
    from inspector.audio.tone import measure_tone

    tone = measure_tone(require_clip(analysis.frame))
    faults = tone.list_faults(hz, snr)
    lines = [*tone.format_metrics(), *(faults or ["No fault found in the microphone path."])]
    return (
        {**serialize_tone(tone), "faults": faults},
        lines,
        Verdict.FAULTY if faults else Verdict.HEALTHY,
    )


def _find_keywords(analysis: "Analysis") -> _AudioCommandResult:
    from inspector.audio.analysis import compare_features, scan_clip, serialize_keyword
    from inspector.case.layer_comparison import compare_frame_layers, has_layers

    model, frame, pipeline = analysis.case.inputs.model, analysis.frame, analysis.pipeline
    threshold = pipeline.postprocess.conf
    with show_progress_bar("Scanning") as progress:
        scores = scan_clip(model, frame, pipeline, progress)
        check = compare_features(model, frame, pipeline, progress).check
    keywords, half_window_s = scores.find_keywords(threshold), scores.window_duration_s / 2
    rows = [
        (f"{keyword.start + half_window_s:.1f} s", keyword.label, f"{keyword.score:.4f}")
        for keyword in keywords
    ]
    lines = format_table(rows, right_aligned=[0], indent=2)
    lines = lines or [f"No keyword scores {threshold:g} or more."]
    result: dict[str, Any] = {"keywords": list(map(serialize_keyword, keywords)), "features": None}
    if check:
        causes = [cause.id for cause in check.causes]
        result["features"] = {"status": check.status, "causes": causes, "message": check.message}
        lines.append(f"{check.message} {check.fix}".rstrip())
    if check and check.status == "faulty":
        return result, lines, Verdict.FAULTY
    spec = analysis.case.inputs.require_model().signature.inputs[0]
    reasons = []
    if check and check.difference.count < spec.size:
        reasons.append(
            f"Only {check.difference.count:,} of {spec.size:,} features were compared; capture "
            "the input tensor in full."
        )
    verdict = Verdict.UNDECIDED if reasons else Verdict.HEALTHY
    if has_layers(analysis):
        with show_progress_bar("Comparing") as progress:
            comparison = compare_frame_layers(analysis, progress)
        if comparison.verdict is not Verdict.HEALTHY:
            verdict = comparison.verdict
            reasons.append(comparison.summary)
    return result | {"reasons": reasons}, [*lines, *reasons], verdict
