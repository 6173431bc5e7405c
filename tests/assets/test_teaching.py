import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime

from inspector import load_model, simulate
from inspector.case.analysis import analyse, analyse_frame
from inspector.case.case import Case
from inspector.core.files import get_resource_path
from inspector.core.frame import Frame, SourceImage
from inspector.evaluate.metrics import BoxArray
from inspector.target.emulate import emulate
from testkit.coco_reference import run_coco_evaluation, to_coco_document, to_coco_results
from testkit.scenes.gallery import GALLERY
from testkit.scenes.generator import generate_scene

DIRECTORY = get_resource_path("assets") / "teaching"
MODEL, FLOAT_MODEL = DIRECTORY / "trailcam.tflite", DIRECTORY / "trailcam_float.tflite"
PERSON, ANIMAL, VEHICLE = range(3)


def analyse_scene(scene, edits=None):
    return analyse(Case.open([MODEL, DIRECTORY / "scenes" / f"{scene}.jpg"], edits))


def get_class_indices(analysis):
    return sorted(box.class_index for box in analysis.detections.boxes)


def test_the_model_is_small_and_names_its_classes():
    graph = load_model(MODEL)
    assert MODEL.stat().st_size <= 200_000
    assert graph.labels == ("person", "animal", "vehicle")
    assert graph.signature.inputs[0].describe() == "int8 [1, 128, 128, 3]"
    assert graph.signature.outputs[0].describe() == "int8 [1, 7, 336]"


def test_ap50_on_held_out_scenes_is_at_least_0_85():
    case, detections, labels = Case.open([MODEL]), [], []
    for seed in range(200_000, 200_120):
        scene = generate_scene(seed)
        frame = Frame(source=SourceImage("scene", np.asarray(scene.render(512, 1))))
        boxes = analyse_frame(case, frame).detections.boxes
        detections.append(
            BoxArray.from_columns(
                *([getattr(b, n) for b in boxes] for n in ("class_index", "xywh", "score"))
            )
        )
        rows = np.array([(index, *box) for index, box in scene.compute_labels()]).reshape(-1, 5)
        labels.append(
            BoxArray.from_columns(
                rows[:, 0], 128 * np.hstack([rows[:, 1:3], rows[:, 3:] - rows[:, 1:3]])
            )
        )
    assert (
        run_coco_evaluation(to_coco_document(labels, 3), to_coco_results(detections)).stats[1]
        >= 0.85
    )


@pytest.mark.parametrize("scene", GALLERY)
def test_every_labelled_object_of_a_shipped_scene_is_found_and_nothing_else(scene):
    lines = (DIRECTORY / "labels" / f"{scene}.txt").read_text().splitlines()
    assert get_class_indices(analyse_scene(scene)) == sorted(int(line.split()[0]) for line in lines)


@pytest.mark.parametrize("scene", GALLERY)
def test_tflite_micro_output_equals_the_simulator(scene):
    analysis = analyse_scene(scene)
    micro = runtime.Interpreter.from_file(str(MODEL), arena_size=1 << 18)
    micro.set_input(analysis.compute_input(), 0)
    micro.invoke()
    np.testing.assert_array_equal(analysis.outputs[0].values, micro.get_output(0))


def test_m55_build_equals_the_simulator_in_every_layer():
    analysis, graph = analyse_scene("trailhead"), load_model(MODEL)
    board = emulate(graph, analysis.compute_input(), analysis.pipeline).frame
    for key, values in simulate(graph, analysis.compute_input()).items():
        np.testing.assert_array_equal(board.tensors[key].values, values, key)


def test_float_model_has_the_same_layers_and_close_scores():
    graph, float_graph, analysis = (
        load_model(MODEL),
        load_model(FLOAT_MODEL),
        analyse_scene("trailhead"),
    )
    assert [op.kind for op in float_graph.operators] == [op.kind for op in graph.operators]
    litert = Interpreter(str(FLOAT_MODEL))
    litert.allocate_tensors()
    litert.set_tensor(float_graph.inputs[0], (analysis.compute_input() + np.float32(128)) / 255)
    litert.invoke()
    scores = litert.get_tensor(float_graph.outputs[0])[0, 4:]
    np.testing.assert_allclose(analysis.outputs[0].dequantize()[0, 4:], scores, atol=0.15)


@pytest.mark.parametrize("preset", ["exact", "m55"])
def test_agnostic_nms_suppresses_the_person_by_the_car(preset):
    edits = {"postprocess.preset": preset}
    assert get_class_indices(analyse_scene("person-by-car", edits)) == [PERSON, VEHICLE]
    edits["postprocess.agnostic"] = True
    assert get_class_indices(analyse_scene("person-by-car", edits)) == [VEHICLE]
    assert get_class_indices(analyse_scene("person-by-car", edits | {"postprocess.iou": 0.65})) == [
        PERSON,
        VEHICLE,
    ]


def test_limit_of_64_candidates_drops_one_person_of_the_crowd():
    assert analyse_scene("crowd").detections.above_threshold_count > 64
    assert get_class_indices(analyse_scene("crowd", {"postprocess.preset": "m55"})) == [PERSON] * 10


def test_swapping_red_and_blue_loses_the_deer_and_finds_the_statue():
    swapped = {"input.channels": "bgr"}
    assert get_class_indices(analyse_scene("deer", swapped)) == []
    left = [
        analyse_scene("deer-and-statue", edits).detections.boxes[0].xywh[0]
        for edits in ({}, swapped)
    ]
    assert left[0] < 32 and left[1] > 64
