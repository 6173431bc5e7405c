"""The verdict for each kind of evidence. The faults here are made without `demo.injection`."""

import io
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.diagnosis import diagnose_case, diagnose_frame
from inspector.case.input_file import create_input_file, load_input_files
from inspector.core.binding import bind_tensor
from inspector.core.frame import BoardBox, BoardBoxes, Frame, SourceImage
from inspector.core.tensor import Tensor
from inspector.demo import audio_examples, lidar_examples
from inspector.demo.injection.captures import create_simulated_board
from inspector.detect.matching import to_board_boxes
from inspector.sim import simulate
from inspector.sim.run import kernel_of
from testkit.boards import FILTERS, LiteRtBoard, NoisyBoard
from testkit.npu_board import create_compiled_model
from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE, TEACHING_DIRECTORY

MODEL_ONLY_CASE = Case.open([MODEL])
CASE = MODEL_ONLY_CASE.with_files(load_input_files([SCENE]))
BOARD = create_simulated_board(CASE, 0)
GRAPH, PARTS = BOARD.graph, (BOARD.graph, BOARD.source, BOARD.pipeline)
INPUT, OUTPUT = "input", GRAPH.signature.outputs[0].key
HEALTHY, NOISY = BOARD.healthy_run, NoisyBoard(*PARTS).healthy_run
BGR = simulate(GRAPH, HEALTHY[INPUT][..., ::-1])
FOX = create_simulated_board(
    MODEL_ONLY_CASE.with_files(load_input_files([TEACHING_DIRECTORY / "scenes" / "fox.jpg"])), 0
).healthy_run


def simulate_without_bias(values):
    kernel = kernel_of(GRAPH, 13)
    return simulate(GRAPH, values, overrides={13: replace(kernel, bias=0 * kernel.bias)})


def create_frame(run, keys=(OUTPUT,), checksum_keys=(), **parts):
    tensors = {key: Tensor(GRAPH.signature.find(key), run[key]) for key in keys}
    checksums = {key: zlib.crc32(run[key].tobytes()) for key in checksum_keys}
    return Frame(tensors=tensors, checksums=checksums, **parts)


def diagnose_frames(*frames, case=CASE):
    return diagnose_case(replace(case, inputs=replace(case.inputs, external_frames=frames)))


def get_outcome(diagnosis):
    return [entry.cause for entry in diagnosis.findings] or diagnosis.verdict


def create_archive(**tensors):
    file = io.BytesIO()
    np.savez(file, **tensors)
    return create_input_file("board.npz", file.getvalue())


@pytest.mark.parametrize("interpolation", sorted(set(FILTERS)))
@pytest.mark.parametrize("keys", [(INPUT, OUTPUT), HEALTHY], ids=["ends", "layers"])
def test_other_kernels_and_another_resize_filter_are_no_fault(interpolation, keys):
    diagnosis = diagnose_frames(create_frame(LiteRtBoard(*PARTS, interpolation).healthy_run, keys))
    assert not diagnosis.findings
    assert diagnosis.verdict == "healthy" or keys is not HEALTHY


def test_rounding_noise_is_healthy_at_every_level_of_evidence():
    for keys in ((OUTPUT,), (INPUT, OUTPUT)):
        diagnosis = diagnose_frames(create_frame(NOISY, keys))
        assert (diagnosis.verdict, diagnosis.is_exact) == ("healthy", False)
    assert get_outcome(diagnose_frames(create_frame(NOISY, NOISY))) == "healthy"


@pytest.mark.parametrize(
    ("run", "cause"),
    [(FOX, "input-unexplained"), (simulate_without_bias(HEALTHY[INPUT]), "layer-unexplained")],
    ids=["photo", "layer"],
)
def test_an_output_that_nothing_fits_is_faulty_with_no_named_cause(run, cause):
    diagnosis = diagnose_frames(create_frame(run))
    assert get_outcome(diagnosis) == [cause] and "input tensor" in diagnosis.next_capture
    assert diagnosis.headline.startswith("If this image is the frame that the board took")


def test_two_faults_are_reported_in_the_order_of_the_chain():
    both = simulate_without_bias(BGR[INPUT])
    assert get_outcome(diagnose_frames(create_frame(both, both))) == ["input-bgr", "bias-missing"]


def test_a_decoding_fault_is_found_behind_an_input_fault():
    boxes = analyse(CASE.with_files([create_archive(output=BGR[OUTPUT])])).detections.boxes
    swapped = [replace(box, xywh=tuple(box.xywh[i] for i in (1, 0, 3, 2))) for box in boxes]
    diagnosis = diagnose_frames(create_frame(BGR, boxes=to_board_boxes(swapped)))
    assert get_outcome(diagnosis) == ["input-bgr", "decode-xy-swap"]


def test_boxes_of_another_frame_are_a_decode_fault():
    boxes = analyse(CASE.with_files([create_archive(output=FOX[OUTPUT])])).detections.boxes
    diagnosis = diagnose_frames(
        create_frame(HEALTHY, boxes=to_board_boxes(boxes)), case=MODEL_ONLY_CASE
    )
    assert get_outcome(diagnosis) == ["decode-unexplained"]


def test_scores_in_percent_are_no_shared_scale(corpus):
    empty = TEACHING_DIRECTORY / "scenes" / "empty.jpg"
    case = Case.open([corpus / "models" / "swift_yolo_person.tflite", empty])
    board = create_simulated_board(case, 0)
    dump = create_archive(**board.get_outputs(board.healthy_run))
    assert get_outcome(diagnose_case(case.with_files([dump]))) == "healthy"


def test_a_fit_is_a_fault_only_against_a_stated_one():
    source_image = SourceImage("wide", BOARD.source.pixels[128:])
    square = Image.fromarray(source_image.pixels[:, 64:-64]).resize(
        (128, 128), Image.Resampling.BILINEAR
    )
    cropped = create_frame(
        simulate(GRAPH, (np.asarray(square)[None] ^ 0x80).view(np.int8)), source=source_image
    )
    diagnosis = diagnose_frames(cropped, case=MODEL_ONLY_CASE)
    assert diagnosis.verdict == "healthy" and "centre-cropped" in diagnosis.notes[0]
    assert get_outcome(
        diagnose_frames(cropped, case=MODEL_ONLY_CASE.edit({"input.fit": "stretch"}))
    ) == ["input-fit"]


def test_a_letterbox_of_another_colour_is_not_taken_for_cache_lines():
    canvas = np.full((128, 128, 3), 60, np.uint8)
    source_image = SourceImage("tall", BOARD.source.pixels[:, 128:384])
    canvas[:, 32:96] = cv2.resize(source_image.pixels, (64, 128))
    run = simulate(GRAPH, (canvas[None] ^ 0x80).view(np.int8))
    case = MODEL_ONLY_CASE.edit({"input.fit": "letterbox"})
    assert not diagnose_frames(
        create_frame(run, (INPUT, OUTPUT), source=source_image), case=case
    ).findings


def test_the_previous_frame_proves_an_uncleaned_cache():
    torn = HEALTHY[INPUT].copy()
    torn.ravel()[-4096:] = FOX[INPUT].ravel()[-4096:]
    frames = (create_frame(run, (INPUT, OUTPUT)) for run in (FOX, simulate(GRAPH, torn)))
    (finding,) = diagnose_frames(*frames).findings
    assert (finding.cause, finding.proven) == ("input-not-cleaned", True)


@pytest.mark.parametrize(
    ("run", "checksum_keys", "expected"),
    [
        (HEALTHY, HEALTHY, "healthy"),
        (HEALTHY, [OUTPUT], "healthy"),
        (BGR, BGR, ["input-bgr"]),
        (NOISY, NOISY, "undecided"),
        (FOX, FOX, "undecided"),
    ],
)
def test_checksums_alone(run, checksum_keys, expected):
    assert get_outcome(diagnose_frames(create_frame(run, (), checksum_keys))) == expected


@pytest.mark.parametrize("keys", [(), (OUTPUT,)])
def test_checksums_prove_a_kernel_fault_and_its_layer(keys):
    run = simulate_without_bias(HEALTHY[INPUT])
    (finding,) = diagnose_frames(create_frame(run, keys, run)).findings
    assert (finding.cause, finding.view_target.layer, finding.proven) == ("bias-missing", 13, True)


def test_a_real_recording_with_a_damaged_layer():
    (finding,) = diagnose_case(Case.open([MODEL, DEMO_DIRECTORY / "live-board.log"])).findings
    assert finding.layer == 13


def test_a_form_compiled_for_an_npu_is_not_another_model():
    deployed = create_compiled_model(GRAPH.signature.inputs, GRAPH.signature.outputs)
    paired, crc = CASE.with_files([deployed]), deployed.graph.crc32
    assert (
        get_outcome(diagnose_frames(create_frame(NOISY, model_crc=crc), case=paired)) == "healthy"
    )
    assert get_outcome(diagnose_frames(create_frame(NOISY, model_crc=crc))) == "healthy"
    assert get_outcome(diagnose_frames(create_frame(BGR, model_crc=crc), case=paired)) == [
        "input-bgr"
    ]
    assert get_outcome(diagnose_frames(create_frame(NOISY, model_crc=5), case=paired)) == [
        "model-mismatch"
    ]


def test_an_npu_is_asked_for_cuts_rather_than_layers():
    paired = CASE.with_files(
        [create_compiled_model(GRAPH.signature.inputs, GRAPH.signature.outputs)]
    )
    faulty = create_frame({**FOX, INPUT: HEALTHY[INPUT]}, (INPUT, OUTPUT))
    assert "inspector bisect" in diagnose_frames(faulty, case=paired).next_capture


def test_a_layer_in_another_axis_order_is_described_as_that():
    planes = HEALTHY["op003"].transpose(0, 3, 1, 2).reshape(HEALTHY["op003"].shape)
    run = {**HEALTHY, "op003": planes}
    (finding,) = diagnose_frames(create_frame(run, (INPUT, "op002", "op003"))).findings
    assert finding.layer == 3 and "NCHW" in finding.message


def test_layers_of_other_shapes_are_another_models():
    layers = {f"op{index:03}": np.ones((1, 5, 5, 7), np.int8) for index in range(1, 9)}
    diagnosis = diagnose_case(CASE.with_files([create_archive(input=HEALTHY[INPUT], **layers)]))
    assert get_outcome(diagnosis) == ["model-mismatch"] and len(diagnosis.notes) == 1


def test_right_on_the_exported_input_and_wrong_on_the_camera():
    assert "live camera" in diagnose_frames(create_frame(HEALTHY)).headline
    exported = create_frame(HEALTHY, (INPUT, OUTPUT))
    diagnosis = diagnose_frames(exported, create_frame(BGR), case=MODEL_ONLY_CASE)
    assert diagnosis.verdict == "undecided" and "before the network" in diagnosis.headline
    assert get_outcome(diagnose_frames(exported, create_frame(FOX))) == ["input-unexplained"]


def test_of_several_frames_the_faulty_one_is_chosen():
    frames = (
        create_frame(HEALTHY),
        create_frame(HEALTHY),
        create_frame(BGR),
        create_frame(HEALTHY),
    )
    diagnosis = diagnose_case(replace(CASE, inputs=replace(CASE.inputs, external_frames=frames)))
    assert (diagnosis.frame_index, get_outcome(diagnosis)) == (2, ["input-bgr"])


def test_the_same_input_may_give_the_same_output_again():
    assert (
        get_outcome(diagnose_frames(*(create_frame(HEALTHY, (INPUT, OUTPUT)) for _ in range(3))))
        == "healthy"
    )


@pytest.mark.parametrize(
    ("run", "count", "expected"),
    [
        (HEALTHY, 40, "undecided"),
        (HEALTHY, 1500, "undecided"),
        (BGR, 1500, ["input-bgr"]),
        (NOISY, 40, "undecided"),
    ],
)
def test_an_output_that_was_cut_short(run, count, expected):
    prefix = bind_tensor(GRAPH.signature.outputs[0], run[OUTPUT].ravel()[:count], allow_prefix=True)
    assert (
        get_outcome(diagnose_frames(Frame(tensors={OUTPUT: prefix}, losses=("Cut short.",))))
        == expected
    )


@pytest.mark.parametrize("quality", [30, 75])
def test_a_boards_jpeg_preview_raises_no_alarm(quality):
    file = io.BytesIO()
    Image.open(SCENE).resize((240, 240)).save(file, "JPEG", quality=quality)
    preview = SourceImage("preview", np.asarray(Image.open(file)), lossy=True)
    assert (
        get_outcome(diagnose_frames(create_frame(HEALTHY, source=preview), case=MODEL_ONLY_CASE))
        == "healthy"
    )
    both = create_frame(HEALTHY, (INPUT, OUTPUT), source=preview)
    assert get_outcome(diagnose_frames(both, case=MODEL_ONLY_CASE)) == "healthy"


@pytest.mark.parametrize(
    ("fill", "expected"), [(None, "undecided"), (-128, "undecided"), (0x55, ["output-unwritten"])]
)
def test_an_output_with_no_model(fill, expected):
    values = HEALTHY[OUTPUT] if fill is None else np.full_like(HEALTHY[OUTPUT], fill)
    assert (
        get_outcome(diagnose_case(Case().with_files([create_archive(output=values)]))) == expected
    )


def test_duplicates_need_nothing_but_the_boxes():
    boxes = BoardBoxes(tuple(BoardBox((10 + n, 20, 50, 60), 0, score=0.9) for n in range(4)))
    assert get_outcome(diagnose_frames(Frame(boxes=boxes), case=Case())) == ["nms-missing"]


def test_a_crash_comes_first():
    registers = {"CFSR": 1 << 24, "HFSR": 1 << 30}
    assert get_outcome(diagnose_frames(create_frame(BGR, fault_registers=registers)))[0] == "crash"


def test_a_new_threshold_does_not_run_the_network_again():
    analysis = analyse(CASE.with_files([create_archive(output=BGR[OUTPUT])]))
    steps = []
    diagnose_frame(analysis, lambda *step: steps.append(step))
    searched = len(steps)
    tuned = analysis.redecode(analysis.case.edit({"postprocess.conf": 0.6}))
    assert get_outcome(diagnose_frame(tuned, lambda *step: steps.append(step))) == ["input-bgr"]
    assert len(steps) == searched > 0


@pytest.mark.parametrize("name", ["yolo26n_person.onnx", "resnet.tflite", "resnet_float.tflite"])
def test_onnx_classifiers_and_float_models(corpus, name):
    case = Case.open([corpus / "models" / name, corpus / "images" / "person.bmp"])
    board = create_simulated_board(case, 0)
    values = board.healthy_run[INPUT]
    swapped = np.flip(values, values.shape.index(3))
    for given, expected in ((values, "healthy"), (swapped, ["input-bgr"])):
        dump = create_archive(input=given, **board.get_outputs(board.run(given)))
        assert get_outcome(diagnose_case(case.with_files([dump]))) == expected


def test_an_audio_front_end():
    assert get_outcome(diagnose_case(audio_examples.create_audio_case())) == "healthy"
    (finding,) = diagnose_case(audio_examples.create_audio_case("mel-range")).findings
    assert (finding.cause, finding.proven, finding.view_target.view) == (
        "audio-mel-range",
        True,
        "audio",
    )


def test_a_board_may_hear_another_part_of_the_clip():
    case = audio_examples.create_audio_case()
    later = case.edit({"audio.start": 1.5})
    run = analyse(later).simulate_layers()
    captured_case = case.with_files([create_archive(input=run[INPUT], output=[*run.values()][-1])])
    assert get_outcome(diagnose_case(captured_case)) == "healthy"
    assert get_outcome(diagnose_case(captured_case.edit({"audio.start": 0.0}))) == ["audio-start"]


@pytest.mark.parametrize(("layer", "stage"), [*enumerate(lidar_examples.FAULTS)])
def test_only_the_faulty_lidar_stage_is_blamed(layer, stage):
    (finding,) = diagnose_case(lidar_examples.create_lidar_case(stage)).findings
    assert (finding.cause, finding.layer, finding.view_target.view) == (
        "lidar-stage",
        layer,
        "lidar",
    )


def test_healthy_lidar_stages():
    diagnosis = diagnose_case(lidar_examples.create_lidar_case())
    assert (diagnosis.verdict, diagnosis.next_capture) == ("healthy", None)


@pytest.mark.parametrize("edits", [{"postprocess.nms": "none"}, {"postprocess.conf": 0.7}])
def test_fomo_may_leave_cells_unmerged_or_merge_fewer(corpus, edits):
    case = Case.open([*corpus.glob("models/fomo_face.*"), corpus / "images" / "glasses.bmp"])
    analysis = analyse(case.edit(edits))
    tensors = {entry.spec.key: entry for entry in analysis.outputs}
    sent = Frame(tensors=tensors, boxes=to_board_boxes(analysis.detections.boxes))
    assert get_outcome(diagnose_frames(sent, case=case)) == "healthy"
