import numpy as np
import pytest

import inspector
from tests.cli.runner import MODEL

ROWS = np.random.default_rng(0).integers(-128, 128, (336, 7))


def read_table(path, header, format_cell=str):
    lines = [header, *(",".join(map(format_cell, row)) for row in ROWS.tolist())]
    path.write_text("\n".join(lines) + "\n")
    (tensor,) = inspector.open_case(path, model=MODEL).inputs.get_frame(0).tensors.values()
    return tensor.values


@pytest.mark.parametrize("header", ["cx,cy,w,h,a,b,c", "Y,X,Height,Width,a,b,c", "a,b,c,d,e,f,g"])
def test_a_table_in_the_tensors_order_is_read(tmp_path, header):
    np.testing.assert_array_equal(read_table(tmp_path / "output.csv", header)[0], ROWS.T)


@pytest.mark.parametrize("header", ["w,h,cx,cy,a,b,c", "c,b,a,h,w,cy,cx", "x,y,a,w,h,b,c"])
def test_reordered_box_columns_are_refused(tmp_path, header):
    with pytest.raises(inspector.CaptureError, match="another order"):
        read_table(tmp_path / "output.csv", header)


def test_numbers_in_parentheses_are_negative(tmp_path):
    values = read_table(
        tmp_path / "output.csv", "a,b,c,d,e,f,g", lambda v: f"({-v})" if v < 0 else f"{v}"
    )
    np.testing.assert_array_equal(values[0], ROWS.T)
