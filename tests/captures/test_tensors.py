"""Raw dumps and arrays, and which tensor each file is."""

import numpy as np
import pytest

from inspector.captures import CaptureOptions, read_captures
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.signature import Signature
from inspector.core.tables import read_table
from tests.captures.samples import (
    dequantize_codes,
    encode_npy,
    encode_npz,
    format_rows,
    get_flat_values,
    make_codes,
    make_signature,
    make_spec,
    read_capture,
)

VALUES = make_codes(500)
SIGNATURE = make_signature(1, 5, 100)
INPUT = make_spec([1, 8, 10, 3], "input")
LAYERS = (
    make_spec([1, 8, 10, 4], "op000", name="model/conv/Relu;conv"),
    make_spec([1, 4, 5, 9], "op001"),
    make_spec([1, 4, 5, 9], "op002"),
    make_spec([1, 4, 5, 7], "op003"),
    make_spec([1, 5, 22], "op004"),
)
MODEL = Signature((INPUT,), LAYERS[-1:], LAYERS)
RUN = {spec.key: make_codes(spec.size, seed) for seed, spec in enumerate((INPUT, *LAYERS))}


def get_tensor_values(frame):
    return {key: get_flat_values(frame, key) for key in frame.tensors}


def get_expected_values(*keys):
    return {key: RUN[key].tolist() for key in keys}


@pytest.mark.parametrize(
    "content",
    [
        VALUES.tobytes(),
        dequantize_codes(VALUES).tobytes(),
        VALUES.astype(np.int32).tobytes(),
        VALUES.astype(np.int16).tobytes(),
        encode_npy(VALUES),
        encode_npy(VALUES.view(np.uint8).reshape(5, 100)),
        encode_npy(VALUES.astype(">i8").reshape(1, 5, 1, 100)),
        encode_npy(np.asfortranarray(dequantize_codes(VALUES).reshape(1, 5, 100))),
        encode_npy(VALUES.reshape(5, 100).T.copy()),
        encode_npz(arr_0=VALUES),
    ],
    ids=lambda content: str(len(content)),
)
def test_each_type_and_shape_gives_the_codes(content):
    [frame] = read_capture(content, SIGNATURE)
    assert frame.tensors["output"].values.dtype == np.int8
    assert frame.tensors["output"].values.tolist() == VALUES.reshape(1, 5, 100).tolist()


@pytest.mark.parametrize("fill", [b"U", b"\0", b" ", b"0", b"A", b"\xa5", b"\n", b"5\0"])
def test_a_buffer_that_was_never_written_is_still_a_tensor(fill):
    content = fill * (500 // len(fill))
    assert read_capture(content, SIGNATURE)[0].tensors["output"].to_bytes() == content


@pytest.mark.parametrize(
    ("size", "reason"),
    [(499, "499 bytes.*takes 500.*truncated"), (600, r"\[1, 6, 100\]"), (777, "address or symbol")],
)
def test_a_wrong_length_gives_both_sizes_and_a_reason(size, reason):
    with pytest.raises(InspectorError, match=reason):
        read_capture(make_codes(size).tobytes(), SIGNATURE)


@pytest.mark.parametrize(("size", "reason"), [(501, "Keil"), (0x500, "J-Link"), (512, "rounded")])
def test_known_surplus_is_trimmed_and_noted(size, reason):
    [frame] = read_capture(make_codes(size).tobytes(), SIGNATURE)
    assert get_flat_values(frame) == make_codes(size)[:500].tolist()
    assert reason in frame.notes[0].message


def test_four_concatenated_tensors_are_not_read_as_floats():
    values = make_codes(2000)
    frames = read_capture(values.tobytes(), SIGNATURE)
    assert [get_flat_values(frame) for frame in frames] == values.reshape(4, 500).tolist()


def test_a_tensor_is_taken_from_raw_ram_by_address():
    ram = make_codes(9999)
    options = read_table(CaptureOptions, "capture", {"address": 0x2000_0100, "base": 0x2000_0000})
    [frame] = read_captures([("ram", ram.tobytes())], SIGNATURE, options)
    assert get_flat_values(frame) == ram[256:756].tolist()
    with pytest.raises(InspectorError, match="base under"):
        read_capture(ram.tobytes(), SIGNATURE, address=0x2000_0100)
    with pytest.raises(InspectorError, match="covers 0x20000000 to 0x2000270f"):
        read_capture(ram.tobytes(), SIGNATURE, address=0x2000_2700, base=0x2000_0000)


def test_channels_first_array_is_transposed_and_noted():
    image = RUN["input"].reshape(INPUT.shape)
    [frame] = read_capture(encode_npz(input=image.transpose(0, 3, 1, 2).copy()), MODEL)
    assert get_tensor_values(frame) == get_expected_values("input")
    assert "NCHW" in frame.notes[0].message


def test_an_array_of_another_shape_is_refused():
    with pytest.raises(InspectorError, match=r"shape \[25, 2, 10\]"):
        read_capture(encode_npy(VALUES.reshape(25, 2, 10)), make_signature(1, 4, 125))


def test_a_layer_file_may_hold_any_subset_and_first_values_only():
    content = encode_npz(op001=RUN["op001"][:64], **{"model/conv/Relu;conv": RUN["op000"]})
    [frame] = read_capture(content, MODEL)
    part = frame.tensors["op001"]
    assert part.values[part.valid].tolist() == RUN["op001"][:64].tolist()
    assert get_flat_values(frame, "op000") == RUN["op000"].tolist()


def test_output_may_have_the_layer_index_of_the_source_model():
    [frame] = read_capture(encode_npz(op099=RUN["op004"]), MODEL)
    assert get_tensor_values(frame) == get_expected_values("op004")


def test_member_that_names_no_tensor_is_ignored():
    [frame] = read_capture(
        encode_npz(op003=RUN["op003"], op099=RUN["op004"], fps=np.array([3.0])), MODEL
    )
    assert get_tensor_values(frame) == get_expected_values("op003")
    assert len(frame.notes) == 2


@pytest.mark.parametrize(
    "names",
    [
        ["op000.bin", "op001.bin", "op002.bin", "op003.bin"],
        ["layer_1.bin", "layer_2.bin", "layer_3.bin", "layer_4.bin"],
        ["00_conv.raw", "01_dw.raw", "02_add.raw", "03_conv.raw"],
        ["model_conv_Relu_conv.bin", "op1", "op2", "op3"],
        ["a.bin", "b.bin", "c.bin", "d.bin"],
    ],
)
def test_directory_is_matched_by_index_name_or_order(names):
    keys = ["op000", "op001", "op002", "op003"]
    files = [(f"run/{name}", RUN[key].tobytes()) for name, key in zip(names, keys, strict=True)]
    [frame] = read_captures([*files[::-1], ("run/notes.txt", b"second try\n")], MODEL)
    assert get_tensor_values(frame) == get_expected_values(*keys)
    assert any("notes.txt" in note for note in frame.note_messages)


def test_a_file_that_fits_several_layers_is_not_guessed():
    files = [
        (f"run/{name}", RUN[f"op00{n}"].tobytes()) for name, n in zip("abc", "013", strict=True)
    ]
    [frame] = read_captures(files, MODEL)
    assert get_tensor_values(frame) == get_expected_values("op000", "op003")
    assert "op001 to op002" in frame.notes[-1].message


@pytest.mark.parametrize("heading", ["Layer {} (CONV_2D) output:\n", "op{}: ", "node[{}] = "])
def test_log_of_layer_prefixes_is_one_frame(heading):
    text = "".join(heading.format(n) + format_rows(RUN[f"op00{n}"][:64], 64) for n in range(5))
    [frame] = read_capture(text, MODEL)
    assert {key: t.values[t.valid].tolist() for key, t in frame.tensors.items()} == {
        spec.key: RUN[spec.key][:64].tolist() for spec in LAYERS
    }


def test_layer_with_a_lost_line_is_not_read_as_a_prefix():
    with pytest.raises(InspectorError, match="line was lost"):
        read_capture("layer 1:\n" + format_rows(np.delete(RUN["op001"], np.s_[16:32]), 16), MODEL)


def test_tensor_option_selects_the_tensor():
    [frame] = read_capture(RUN["op002"].tobytes(), MODEL, tensor="op2")
    assert get_tensor_values(frame) == get_expected_values("op002")


def test_files_of_one_inference_merge_and_repeats_are_listed():
    first, second = make_codes(110, 1), make_codes(110, 2)
    log = b"DONE\nBOX cls=0 q=1 x=1 y=2 w=3 h=4\nDONE\n"
    files = [("a", first.tobytes()), ("log", log), ("b", second.tobytes())]
    frames = read_captures(files, MODEL)
    assert [(get_flat_values(frame, "op004"), len(frame.boxes.boxes)) for frame in frames] == [
        (first.tolist(), 0),
        (second.tolist(), 1),
    ]
    unpaired = read_captures(files[:2], MODEL)
    assert [frame.boxes is None for frame in unpaired] == [True, False, False]
    assert "listed separately" in unpaired[0].notes[0].message


def test_several_outputs_come_from_several_files_or_from_one():
    signature = Signature(
        outputs=(make_spec([400]), make_spec([100], "output.1"), make_spec([100], "output.2"))
    )
    expected = {spec.key: make_codes(spec.size, n) for n, spec in enumerate(signature.outputs)}
    big, left, right = (values.tobytes() for values in expected.values())
    for files in (
        [("out_3.bin", right), ("out_1.bin", big), ("out_2.bin", left)],
        [("x", left), ("y", right), ("z", big)],
        [("output.2.bin", right), ("output.bin", big), ("output.1.bin", left)],
        [("x", dequantize_codes(expected["output.1"]).tobytes()), ("y", right), ("z", big)],
        [("all.bin", big + left + right)],
    ):
        [frame] = read_captures(files, signature)
        assert get_tensor_values(frame) == {
            key: values.tolist() for key, values in expected.items()
        }


def test_the_floats_after_a_last_dequantize_give_the_codes_before_it():
    layers = (make_spec([500], "op000"), make_spec([500], "op001", "float32"))
    [frame] = read_capture(
        encode_npz(op001=dequantize_codes(VALUES)), Signature((), layers[:1], layers)
    )
    assert get_flat_values(frame, "op000") == VALUES.tolist()


def test_st_validation_file_gives_the_board_output_of_each_sample():
    board = make_codes(220).reshape(2, 5, 1, 22)
    frames = read_capture(encode_npz(m_outputs_1=np.zeros_like(board), c_outputs_1=board), MODEL)
    assert [get_flat_values(frame, "op004") for frame in frames] == board.reshape(2, -1).tolist()


def test_with_nothing_declared_only_arrays_can_be_read():
    [frame] = read_capture(
        encode_npz(a=VALUES.reshape(5, 100), b=dequantize_codes(VALUES)), Signature()
    )
    assert [(key, t.spec.describe()) for key, t in frame.tensors.items()] == [
        ("output", "int8 [5, 100]"),
        ("output.1", "float32 [500]"),
    ]
    with pytest.raises(InspectorError, match="add the model"):
        read_capture(VALUES.tobytes(), Signature())


def test_an_array_of_objects_is_never_unpickled():
    with pytest.raises(InspectorError, match="nothing is unpickled"):
        read_capture(encode_npy(np.array([{"a": 1}])), SIGNATURE)


def test_sizes_past_the_limits_are_refused_from_the_headers(monkeypatch):
    with pytest.raises(InspectorError, match="over the limit"):
        read_capture(encode_npy(VALUES).replace(b"(500,), }      ", b"(500000000,), }"), SIGNATURE)
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", limits.Limit(100, "bytes once unpacked"))
    with pytest.raises(InspectorError, match="once unpacked"):
        read_capture(encode_npz(a=VALUES), SIGNATURE)
