"""Plans the trials of a split and generates each as a directory of files."""

import io
import json
from dataclasses import asdict, dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from random import Random

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from testkit.trials import effects, files
from testkit.trials.board import (
    NO_FAULT,
    POSTPROCESS_HOOKS,
    Board,
    Fault,
    Hook,
    Injection,
    Level,
    NotApplicableError,
    compute_boxes,
    compute_input,
    compute_tensors,
    draw_arithmetic,
    require_condition,
)
from testkit.trials.camera import FITS
from testkit.trials.faults import FAULTS
from testkit.trials.network import Network, load_network, serialize_model
from testkit.trials.postprocess import TIE_ORDERS, Decoder, Selection
from testkit.trials.splits import MODELS, SPLITS, ModelSpec, generate_frame

MAX_ATTEMPTS = 150
GROUPS = ("unlisted", "catalogued", "healthy", "unattributable")
"""An unattributable fault is tried below its level, and must only not be called healthy."""


@dataclass(frozen=True)
class TrialPlan:
    split: str
    seed: int
    number: int
    group: str
    level: Level
    fault: str = ""

    @property
    def name(self) -> str:
        return f"{self.number:04}-{self.level.name.lower()}-{self.fault or 'healthy'}"


@dataclass(frozen=True)
class Trial:
    """The contents of a trial's trial.json, which the product never reads."""

    group: str
    level: str
    fault: str
    stage: str
    layer: int | None
    model: str
    board: str
    changes_detections: bool
    is_within_healthy_range: bool


def load_trial(directory: Path) -> Trial:
    return Trial(**json.loads((directory / "trial.json").read_text("utf-8")))


def plan_trials(split: str, seed: int, healthy_count: int, faulty_count: int) -> list[TrialPlan]:
    """Divide the trials evenly among the levels, and within a level among its faults."""
    rng, rows = Random(f"{split}:{seed}"), []
    for level in Level:
        attributable = [fault for fault in FAULTS.values() if fault.level <= level]
        unattributable = [
            fault
            for fault in FAULTS.values()
            if fault.level > level and fault.hook is not Hook.DUMP and not fault.needs_two_frames
        ]
        rows += [("healthy", level, "")] * (healthy_count // len(Level))
        catalogued = [f for f in attributable if f.is_catalogued]
        if level > Level.BOXES:  # A board whose model did not load has no tensors.
            catalogued = [fault for fault in catalogued if fault.hook is not Hook.LOG]
        for group, faults, share in (
            ("unlisted", [fault for fault in attributable if not fault.is_catalogued], 0.5),
            ("catalogued", catalogued, 0.38),
            ("unattributable", unattributable, 0.16),
        ):
            rng.shuffle(faults)
            faults.sort(key=lambda fault: fault.level != level)
            count = round(faulty_count / len(Level) * share)
            rows += [(group, level, fault.name) for fault in islice(cycle(faults), count)]
    rng.shuffle(rows)
    return [TrialPlan(split, seed, number, *row) for number, row in enumerate(rows)]


def generate_trial(plan: TrialPlan, directory: Path, model_name: str = "") -> bool:
    """Write the trial to `directory`. Return False if no drawn board shows the fault."""
    fault = FAULTS.get(plan.fault)
    models = [
        model
        for model in SPLITS[plan.split]
        if model_name in ("", model.name)
        and (not fault or model.head in (fault.heads or [model.head]))
    ]
    for attempt in range(MAX_ATTEMPTS):
        if attempt % 6 == 0:  # Keeping the model stops those that detect easily from dominating.
            rng = Random(f"{plan.split}:{plan.seed}:{plan.number}:{attempt}")
            [model] = rng.choices(models, [model.weight for model in models])
        try:
            _generate_attempt(plan, fault, model, rng, directory)
        except NotApplicableError:
            continue
        return True
    return False


def _draw_board(model: ModelSpec, fault: Fault | None, states_settings: bool, rng: Random) -> Board:
    is_mapping_fault = fault is not None and fault.stage == "mapping"
    selection = Selection(
        conf=rng.choice((0.25, 0.3, 0.4, 0.5)),
        iou=1 if model.head == "fomo" else rng.choice((0.3, 0.45, 0.45, 0.5, 0.6)),
        is_agnostic=not states_settings and rng.random() < 0.25,
        tie_order=rng.choice(TIE_ORDERS),
        clips=rng.random() < 0.7,
        truncates=rng.random() < 0.3,
    )
    board = Board(
        model,
        load_network(model.path),
        fit=rng.choice(("stretch", *FITS)),
        padding=rng.choice((114, 114, 0, 128)),
        decoder=Decoder(uses_class_score=rng.random() < 0.5),
        selection=selection,
        box_space="image" if is_mapping_fault or rng.random() < 0.5 else "input",
    )
    return draw_arithmetic(board, rng)


def _encode_image(frame, jpeg_quality: int | None) -> bytes:
    file = io.BytesIO()
    if jpeg_quality:
        Image.fromarray(frame).save(file, "JPEG", quality=jpeg_quality)
    else:
        Image.fromarray(frame).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _draw_injection(fault: Fault, board: Board, previous, rng: Random) -> Injection:
    layer_index = None
    if fault.accepts_layer:
        indices = [layer.index for layer in board.network.layers if fault.accepts_layer(layer)]
        require_condition(indices)
        layer_index = rng.choice(indices)
    return Injection(fault, rng.getrandbits(32), layer_index, previous)


def _measure_first_error(tensors, healthy_tensors) -> float:
    """Return the largest error, in LSB, of the first tensor that differs."""
    for key, values in tensors.items():
        if not np.array_equal(values, healthy_tensors[key]):
            return float(abs(values - healthy_tensors[key].astype(float)).max())
    return 0


def _generate_attempt(plan, fault: Fault | None, model: ModelSpec, rng: Random, directory: Path):
    states_settings = rng.random() < 0.5 or bool(fault and fault.needs_settings)
    board, frame = _draw_board(model, fault, states_settings, rng), generate_frame(model, rng)
    level, conf, hook = plan.level, board.selection.conf, fault and fault.hook
    tensors = healthy_tensors = compute_tensors(board, compute_input(board, frame))
    boxes = healthy_boxes = compute_boxes(board, frame, tensors)
    require_condition((boxes[:, 4] >= conf + 0.15).any())
    jpeg_quality = rng.randint(75, 95) if rng.random() < 0.3 else None
    frames, dumps, injection = [frame], [], NO_FAULT
    is_box_fault = is_within_range = False

    if fault:
        previous = {}
        if fault.stage in ("input", "layer", "output"):
            previous_frame = generate_frame(model, rng)
            previous = compute_tensors(board, compute_input(board, previous_frame))
        if fault.needs_two_frames:
            frames, dumps = [previous_frame, frame], [previous]
        injection = _draw_injection(fault, board, previous, rng)
        is_box_fault = hook in POSTPROCESS_HOOKS
        if hook is Hook.MODEL:
            tree = schema.ModelT.InitFromPackedBuf(board.network.content, 0)
            content = serialize_model(injection.apply_hook(hook, tree, board, frame))
            board = replace(board, network=Network(content))
        if not is_box_fault:
            tensors = compute_tensors(board, compute_input(board, frame, injection), injection)
        boxes = compute_boxes(board, frame, tensors, injection)
        if hook is Hook.DUMP:
            layer = board.network.layers[injection.layer_index]
            require_condition(layer.outputs[0] not in board.network.output_indices)
            tensors = injection.apply_hook(hook, tensors, board, frame, layer)
        if is_box_fault:
            pixel_size = max(frame.shape) / board.network.input_size[0]
            tolerance = 3 * (pixel_size if board.box_space == "image" else 1)
            require_condition(effects.has_other_lines(boxes, healthy_boxes, tolerance))
        elif hook not in (Hook.MODEL, Hook.LOG):
            require_condition(first_error := _measure_first_error(tensors, healthy_tensors))
            is_within_range = fault.stage != "input" and first_error <= 1

    changes_detections = hook is Hook.LOG or effects.has_other_detections(
        boxes, healthy_boxes, conf
    )
    require_condition(changes_detections or plan.group != "unattributable")
    images = [_encode_image(pixels, jpeg_quality) for pixels in frames]
    if fault and hook not in (Hook.MODEL, Hook.LOG):
        is_isolated = level > Level.BOXES if is_box_fault else level is Level.LAYERS
        if not is_isolated or fault.stage == "input":
            image = np.asarray(Image.open(io.BytesIO(images[-1])))
            is_within_range = effects.is_within_healthy_range(
                board, frame, image, level, fault.stage, tensors, boxes
            )

    box_line = rng.choice(files.BOX_LINES)
    if level is Level.BOXES and rng.random() < 0.2:
        box_line = files.BOX_LINE_WITHOUT_SCORE
    if model.head == "fomo":
        box_line = box_line.replace("{class}", "{label}")
    number_format = rng.choice(("truncated", "rounded", "float"))
    lines = files.format_log(boxes, box_line, model.labels, number_format)
    if not len(boxes):  # A user who has seen no box line writes no template.
        box_line = ""
    lines = injection.apply_hook(Hook.LOG, lines, board, frame)
    has_log = level is Level.BOXES or is_box_fault or (not dumps and rng.random() < 0.6)

    directory.mkdir(parents=True)
    for number, content in enumerate(images, 1):
        (directory / f"image{number}.{'jpg' if jpeg_quality else 'png'}").write_bytes(content)
    if has_log:
        (directory / "device.log").write_text("\n".join([*lines, ""]), "utf-8")
    if hook is Hook.MODEL:
        (directory / "model.tflite").write_bytes(board.network.content)
    files.write_tensors(directory, board, [*dumps, tensors], level)
    files.write_profile(directory / "profile.toml", board, box_line, states_settings)
    trial = Trial(
        plan.group,
        level.name.lower(),
        plan.fault,
        fault.stage if fault else "",
        injection.layer_index,
        model.name,
        _describe_board(board, number_format, jpeg_quality),
        changes_detections,
        is_within_range,
    )
    (directory / "trial.json").write_text(json.dumps(asdict(trial), indent=1), "utf-8")


def _describe_board(board: Board, number_format: str, jpeg_quality: int | None) -> str:
    selection = board.selection
    return (
        f"{board.fit} (padding {board.padding}), {board.resize_filter}, {board.pixel_format}, "
        f"{board.kernels} kernels, noise {board.noise_fraction:.2f}, JPEG {jpeg_quality}, "
        f"conf {selection.conf}, IoU {selection.iou}, agnostic {selection.is_agnostic}, "
        f"ties {selection.tie_order}, clips {selection.clips}, truncates {selection.truncates}, "
        f"class score {board.decoder.uses_class_score}, {number_format} {board.box_space} pixels"
    )


def list_trial_files(directory: Path) -> tuple[list[Path], Path, Path]:
    """Return the captures and images, the model and the profile that the product is given."""
    model = directory / "model.tflite"
    if not model.exists():
        model = MODELS[load_trial(directory).model].path
    suffixes = (".png", ".jpg", ".bin", ".npz", ".log")
    captures = sorted(path for path in directory.iterdir() if path.suffix in suffixes)
    return captures, model, directory / "profile.toml"
