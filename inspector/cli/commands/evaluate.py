import sys
from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import (
    EXIT_FAULT,
    EXIT_UNDECIDED,
    print_json,
    print_lines,
    show_progress_bar,
)
from inspector.cli.output_paths import OUTPUT_FILE, check_outputs
from inspector.core.errors import InspectorError

_FRACTION = click.FloatRange(0, 1)


@click.command("evaluate")
@click.argument("source", metavar="DIRECTORY", type=options.FILE)
@click.option("--labels", type=options.FILE, help="A COCO file, or a directory of YOLO .txt files.")
@options.model_option
@options.image_option
@options.add_setting_options
@options.add_capture_options
@click.option("--min-ap50", type=_FRACTION, help="Exit with 1 if AP50 is lower.")
@click.option("--min-ap", type=_FRACTION, help="Exit with 1 if AP is lower.")
@click.option("--strict", is_flag=True, help="Also exit with 1 for a bad file or a moved box.")
@click.option("--detections", type=OUTPUT_FILE, help="Write the boxes as COCO results.")
@click.option("--workers", type=click.IntRange(1, 61), help="Processes; one per core by default.")
@options.json_option
def command(
    source: Path,
    labels: Path | None,
    min_ap50: float | None,
    min_ap: float | None,
    strict: bool,
    detections: Path | None,
    workers: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Score many frames against labels, and the board against the reference.

    DIRECTORY holds images, captures or both, paired by name; it may also be one long recording.
    Exits with 1 if, against the reference, the board misses, adds or misclassifies a box, and
    with 3 if a frame is unusable, has no capture or was not checked.
    """
    from inspector.core.files import write_bytes
    from inspector.core.json_encoding import encode_json
    from inspector.evaluate import summary
    from inspector.evaluate.batch import run_batch
    from inspector.evaluate.dataset import DatasetDirectory, get_label_source, read_labels
    from inspector.evaluate.evaluation import evaluate_batch

    dataset = DatasetDirectory.open(source) if source.is_dir() else None
    case = options.open_case_from_flags([] if dataset else [source], **flags)
    if dataset:
        if flags["image"]:
            raise InspectorError("--image goes with a recording; put images in the directory.")
        case = dataset.apply_setting_files(case)
        labels = labels or next(iter(dataset.label_paths), None)
    minimums = {"ap50": min_ap50, "ap": min_ap}
    if labels is None and (min_ap50, min_ap) != (None, None):
        raise InspectorError("AP needs labels; give a COCO file or a YOLO directory with --labels.")
    if detections:
        label_paths = [get_label_source(labels)] if labels else []
        check_outputs(case.inputs.files, [source, *label_paths])
    label_set = read_labels(labels) if labels else None
    with show_progress_bar("Running frames") as progress:
        batch = run_batch(case, dataset, progress, worker_count=workers)
    with show_progress_bar("Reading labels") as progress:
        evaluation = evaluate_batch(batch, label_set, progress)

    conf = batch.decoding.settings.conf
    result = summary.serialize_evaluation(evaluation, conf)
    result["shortfalls"] = [
        f"{key.upper()} is {summary.format_ratio(result[key])}, below the minimum of {minimum:g}."
        for key, minimum in minimums.items()
        if minimum and (result[key] or 0) < minimum
    ]
    if detections:
        write_bytes(detections, encode_json(summary.to_coco_results(evaluation, conf)).encode())
    if as_json:
        print_json(result)
    else:
        print_lines([*summary.format_evaluation(evaluation, conf), *result["shortfalls"]])
    # A healthy board with a different resize filter also moves boxes.
    kinds = {
        mismatch.kind
        for frame_result in batch.frame_results
        for mismatch in frame_result.mismatches or ()
    }
    if kinds - {"moved"} or result["shortfalls"] or (strict and (kinds or result["failed"])):
        sys.exit(EXIT_FAULT)
    if not evaluation.is_complete:
        sys.exit(EXIT_UNDECIDED)
