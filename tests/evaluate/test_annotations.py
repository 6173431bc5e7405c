import json
from pathlib import Path, PurePath

import numpy as np
import pytest

from inspector import InspectorError
from inspector.evaluate.annotations import LabelSet
from inspector.evaluate.dataset import read_labels
from inspector.evaluate.yolo import read_label_file
from testkit.teaching_captures import write_file


@pytest.mark.parametrize(
    "content",
    [
        "2 0.5 0.25 0.2 0.1",
        "\ufeff2 0.5 0.25 0.2 0.1\r\n\r\n",
        "2 0.5 0.25 0.2 0.1\n".encode("utf-16"),
        "# a comment\n  2.0\t.5\t2.5e-1\t0.2\t0.1  ",
        "2 0,5 0,25 0,2 0,1",
        "2;0,5;0,25;0,2;0,1",
        "2,0.5,0.25,0.2,0.1",
        "2 0.4 0.2 0.6 0.22 0.55 0.3",
    ],
)
def test_yolo_text_reads_the_same_however_it_was_saved(tmp_path, content):
    boxes = read_label_file(write_file(tmp_path / "a.txt", content))
    assert boxes.class_index.tolist() == [2]
    np.testing.assert_allclose(boxes.xywh, [(0.4, 0.2, 0.2, 0.1)])


@pytest.mark.parametrize(
    "line",
    [
        "0 320 240 50 80",
        "0 0.5 0.5 0.2",
        "0 .5 .5 .2 .2 .9",
        "deer .5 .5 .2 .2",
        "0 nan .5 .2 .2",
        "-1 .5 .5 .2 .2",
        ",,",
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line):
    with pytest.raises(InspectorError, match=r"Line 2 of a\.txt"):
        read_label_file(write_file(tmp_path / "a.txt", f"0 .5 .5 .2 .2\n{line}"))


def write_coco_file(directory, **changes):
    document = {
        "images": [{"id": 7, "file_name": "day\\A.JPG", "width": 200, "height": 100}],
        "annotations": [{"image_id": 7, "category_id": 3, "bbox": [20, 10, 40, "30"]}],
        "categories": [{"id": 3, "name": "animal"}],
    }
    return write_file(directory / "labels.json", json.dumps(document | changes))


def test_coco_boxes_are_scaled_to_a_resized_image(tmp_path):
    image_labels = read_labels(write_coco_file(tmp_path)).find_labels(PurePath("a.png"))
    assert image_labels.scale_to_image((100, 50)).xywh.tolist() == [[10, 5, 20, 15]]
    with pytest.raises(InspectorError, match="EXIF"):
        image_labels.scale_to_image((100, 200))


@pytest.mark.parametrize("changes", [{"images": 3}, {"annotations": [{"image_id": 7}]}])
def test_a_file_that_is_not_coco_is_refused(tmp_path, changes):
    with pytest.raises(InspectorError, match="not a COCO file"):
        read_labels(write_coco_file(tmp_path, **changes))


def test_labels_with_the_same_name_are_matched_by_directory(tmp_path):
    first, second = (write_file(tmp_path / day / "1.txt", "") for day in ("monday", "tuesday"))
    labels = read_labels(tmp_path)
    assert labels.find_labels(PurePath("photos/monday/1.jpg")).path == first
    assert labels.find_labels(PurePath("photos/tuesday/1.jpg")).path == second
    with pytest.raises(InspectorError, match="Both"):
        labels.find_labels(PurePath("photos/1.jpg"))


@pytest.mark.parametrize(
    ("label_names", "model_names", "expected"),
    [
        ({1: "Dog", 5: "cat"}, ["cat", "dog"], {1: 1, 5: 0}),
        ({1: "person", 2: "car", 3: "bus"}, ["person"], {1: 0}),
        ({1: "person", 4: "couch"}, ["person", "sofa"], {1: 0, 4: 1}),
        ({0: "wildlife", 1: "a", 2: "b"}, [], {1: 0, 2: 1}),
    ],
)
def test_categories_become_classes_by_name_or_else_by_position(label_names, model_names, expected):
    assert (
        LabelSet(Path("l.json"), [], label_names).map_classes(
            model_names, len(model_names) or 2, {1}
        )
        == expected
    )


def test_a_list_of_yolo_classes_in_another_order_is_followed():
    labels = LabelSet(Path("labels"), [], {0: "dog", 1: "cat"}, ids_are_classes=True)
    assert labels.map_classes(["cat", "dog"], 2, {0, 1}) == {0: 1, 1: 0}


def test_a_yolo_class_that_the_model_lacks_is_not_mapped_by_index():
    labels = LabelSet(Path("labels"), [], {0: "person", 1: "forklift"}, ids_are_classes=True)
    assert labels.map_classes(["person", "bicycle", "car"], 3, {0, 1}) == {0: 0}


def test_categories_that_cannot_be_matched_are_not_guessed():
    with pytest.raises(InspectorError, match="name the model's classes"):
        LabelSet(Path("l.json"), [], {1: "person", 2: "car"}).map_classes([], 1, {1, 2})
