import numpy as np
import pytest

from inspector.evaluate.yolo import read_yolo

POINTS = ["0.5 0.3", "0.45 0.5", "0 0", "0.55 0.7"]


@pytest.mark.parametrize(
    ("values", "data_yaml", "expected_xywh"),
    [
        (f"0.5 0.5 0.2 0.6 {' 2 '.join(POINTS)} 1", "", [0.4, 0.2, 0.2, 0.6]),
        (f"0.5 0.5 0.2 0.6 {' 1 '.join(POINTS[:3])} 0", "", [0.4, 0.2, 0.2, 0.6]),
        (f"0.5 0.5 0.2 0.6 {' '.join(POINTS)}", "", [0.4, 0.2, 0.2, 0.6]),
        ("0.5 0.5 0.2 0.6 0.5 0.3", "kpt_shape: [1, 2]", [0.4, 0.2, 0.2, 0.6]),
        ("0.5 0.5 0.55 0.5 0.6 0.55 0.55 0.6 0.5 0.6", "", [0.5, 0.5, 0.1, 0.1]),
    ],
)
def test_keypoints_are_told_from_polygons(tmp_path, values, data_yaml, expected_xywh):
    (tmp_path / "a.txt").write_text(f"0 {values}\n")
    (tmp_path / "data.yaml").write_text(data_yaml)
    (labels,) = read_yolo(tmp_path).images
    np.testing.assert_allclose(labels.read_boxes().xywh, [expected_xywh])
