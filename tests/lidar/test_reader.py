import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.core.errors import InspectorError
from inspector.lidar.reader import read_point_cloud
from tests.captures.samples import encode_npy

POINTS = np.random.default_rng(0).normal(0, 20, (50, 4)).astype(np.float32)


def encode_pcd(encoding):
    header = (
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS ring x y z intensity\n"
        "SIZE 2 4 4 4 4\nTYPE U F F F F\nCOUNT 2 1 1 1 1\nWIDTH 50\nHEIGHT 1\n"
        f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 50\nDATA {encoding}\n"
    ).encode()
    if encoding == "ascii":
        rows = (f"7 7 {' '.join(f'{v:.9g}' for v in point)}\n" for point in POINTS.tolist())
        return header + "".join(rows).encode()
    return header + b"".join(b"\7\0\7\0" + point.tobytes() for point in POINTS)


SWEEPS = {
    "000001.bin": POINTS.tobytes(),
    "sweep.pcd.bin": np.c_[POINTS, POINTS[:, 0]].tobytes(),
    "points.npy": encode_npy(POINTS[None].astype(float)),
    "ascii.pcd": encode_pcd("ascii"),
    "windows.pcd": encode_pcd("ascii").replace(b"\n", b"\r\n"),
    "binary.pcd": encode_pcd("binary"),
}


@pytest.mark.parametrize("name", SWEEPS)
def test_each_form_of_a_sweep_gives_the_same_points(name):
    np.testing.assert_array_equal(read_point_cloud(SWEEPS[name], name).values, POINTS)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (encode_pcd("binary_compressed"), "compressed"),
        (encode_pcd("binary")[:-1], "truncated"),
        (encode_pcd("ascii").rsplit(b"\n", 2)[0], "truncated"),
        (encode_npy(POINTS.T), "not a point cloud"),
        (np.random.default_rng(0).bytes(1600), "not a sweep"),
    ],
)
def test_invalid_point_clouds_are_rejected(content, expected_message):
    with pytest.raises(InspectorError, match=expected_message):
        read_point_cloud(content, "file")


@given(
    st.sampled_from(sorted(SWEEPS)), st.integers(0, 220), st.integers(0, 3), st.binary(max_size=3)
)
def test_a_corrupt_sweep_gives_points_or_an_inspector_error(name, offset, deleted_count, inserted):
    content = SWEEPS[name]
    try:
        points = read_point_cloud(
            content[:offset] + inserted + content[offset + deleted_count :], name
        )
    except InspectorError as error:
        assert name in str(error)
    else:
        assert points.values.shape[1:] == (4,) and len(points.values) <= 50
