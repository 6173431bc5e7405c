"""Test tensors, and the formats in which tools and programs print them."""

import base64
import io
import json
import re
import subprocess
import sys

import numpy as np

from inspector.captures import CaptureOptions, read_captures
from inspector.core.signature import Signature
from inspector.core.tensor import Quantization, TensorSpec

SCALE, ZERO_POINT = 0.0123, -7


def make_spec(shape, key="output", dtype="int8", name=""):
    quantization = None if dtype == "float32" else Quantization.per_tensor(SCALE, ZERO_POINT)
    return TensorSpec(key, tuple(shape), np.dtype(dtype), quantization, name)


def make_signature(*shape):
    return Signature(outputs=(make_spec(shape),))


def make_codes(size, seed=0):
    """Return random int8 values with a central run of -128, to trigger `*` and `<repeats>`."""
    values = np.random.default_rng(seed).integers(-128, 128, size).astype(np.int8)
    values[size // 3 : 2 * size // 3] = -128
    return values


def dequantize_codes(values):
    return (values.astype(np.float32) - ZERO_POINT) * np.float32(SCALE)


def read_capture(content, signature, name="capture", **options):
    content = content.encode() if isinstance(content, str) else content
    return read_captures([(name, content)], signature, CaptureOptions(**options))


def get_flat_values(frame, key="output"):
    return frame.tensors[key].values.ravel().tolist()


def encode_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def encode_npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def run_tool(*command, stdin=b"", cwd=None):
    return subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, check=True).stdout


def format_rows(values, width, value_format="{}", separator=", ", start="", end=""):
    """Print `width` values per row. `start` may use {offset}, {address} and {number}."""
    items = values.tolist()
    return "".join(
        start.format(offset=offset, address=0x2000_0F00 + offset, number=offset // width)
        + separator.join(map(value_format.format, items[offset : offset + width]))
        + end
        + "\n"
        for offset in range(0, len(items), width)
    )


def _make_hex_printer(separator=" ", value_format="{:02x}", **layout):
    return lambda values, width: format_rows(
        values.view(np.uint8), width, value_format, separator, **layout
    )


def _make_hexdump_printer(start, bar):
    def format_values(values, width):
        lines = []
        for offset in range(0, values.size, width):
            row = values[offset : offset + width].tobytes()
            ascii_text = "".join(chr(code) if 32 <= code < 127 else "." for code in row)
            address = start.format(0x2000_0F00 + offset)
            lines.append(f"{address}{row.hex(' '):{3 * width}} {bar}{ascii_text}{bar}\n")
        return "".join(lines)

    return format_values


def _make_numpy_printer(show):
    def format_values(values, width):
        with np.printoptions(threshold=sys.maxsize, linewidth=20 + 6 * width):
            return show(values.reshape(1, -1))

    return format_values


PRINTERS = {
    "commas": lambda v, w: format_rows(v, w, end=","),
    "spaces": lambda v, w: format_rows(v, w, "{:5}", ""),
    "tabs": lambda v, w: format_rows(v, w, separator="\t"),
    "bars": lambda v, w: format_rows(v, w, separator=" | "),
    "colons": lambda v, w: format_rows(v, w + 8, separator=":"),
    "plus signs": lambda v, w: format_rows(v, w, "{:+d}", " "),
    "one a line": lambda v, w: format_rows(v, 1),
    "one line": lambda v, w: "result: " + format_rows(v, v.size),
    "no colon": lambda v, w: "OUT," + format_rows(v, v.size, separator=","),
    "unsigned": lambda v, w: format_rows(v.view(np.uint8), w, separator=" "),
    "tagged lines": lambda v, w: format_rows(v, w, start="nn: "),
    "numbered lines": lambda v, w: format_rows(v, w, start="row {number}: "),
    "offsets": lambda v, w: format_rows(v, w, start="{offset}: "),
    "padded offsets": lambda v, w: format_rows(v, w, start="{offset:04}: "),
    "bracketed offsets": lambda v, w: format_rows(v, w, start="[{offset:4}]: "),
    "indexed": lambda v, w: format_rows(v, 1, start="out0[{offset}] = "),
    "indexed hex": lambda v, w: format_rows(v.view(np.uint8), 1, "0x{:02x}", start="y[{offset}]="),
    "two indices": lambda v, w: "".join(f"y[{i // w}][{i % w}] = {x}\n" for i, x in enumerate(v)),
    "index column": lambda v, w: "index,value\n" + format_rows(v, 1, start="{offset},"),
    "index column last": lambda v, w: "".join(f"{x},{i}\n" for i, x in enumerate(v)),
    "accounting": lambda v, w: re.sub(r"-(\d+)", r"(\1)", format_rows(v, w, separator=",")),
    "json strings": lambda v, w: json.dumps({"y": list(map(str, v)), "ok": True}),
    "hex": _make_hex_printer(),
    "short hex": _make_hex_printer(value_format="{:x}"),
    "0x": _make_hex_printer(", ", "{:#x}"),
    "unbroken hex": lambda v, w: _make_hex_printer("")(v, w + 8),
    "sign extended": lambda v, w: format_rows(v.astype(np.int32).view(np.uint32), w, "{:02x}", " "),
    "%08x": lambda v, w: format_rows(v.astype(np.int32).view(np.uint32), w, "0x{:08X}", " "),
    "hex offsets": _make_hex_printer(start="{offset:02x}: "),
    "openocd": _make_hex_printer(start="{address:#010x}: ", end=" "),
    "j-link": _make_hex_printer(value_format="{:02X}", start="{address:08X} = "),
    "j-link with text": _make_hexdump_printer("{:08X} = ", ""),
    "pyocd": _make_hexdump_printer("{:08x}:  ", "|"),
    "esp-idf hexdump": _make_hexdump_printer("I (31) nn: {:#010x}   ", "|"),
    "zephyr": _make_hexdump_printer(" " * 30, "|"),
    "floats": lambda v, w: format_rows(dequantize_codes(v), w, "{:f}", " "),
    "three decimals": lambda v, w: format_rows(dequantize_codes(v), w, "{:.3f}"),
    "%g": lambda v, w: format_rows(dequantize_codes(v), w, "{:g}"),
    "%e": lambda v, w: format_rows(dequantize_codes(v), w, "{:E}"),
    "c floats": lambda v, w: (
        "float y[] = {\n" + format_rows(dequantize_codes(v), w, "{:f}f", end=",") + "};"
    ),
    "codes as floats": lambda v, w: format_rows(v, w, "{:.1f}"),
    "decimal commas": lambda v, w: format_rows(dequantize_codes(v), w, "{:f}", ";").replace(
        ".", ","
    ),
    "quoted": lambda v, w: format_rows(v, w, '"{}"', ","),
    "c array": lambda v, w: "int8_t y[] = {" + format_rows(v, w, end=", // 4 more") + "};",
    "numpy str": _make_numpy_printer(str),
    "numpy repr": _make_numpy_printer(repr),
    "numpy scalars": lambda v, w: repr(list(v)),
    "json": lambda v, w: json.dumps({"ms": 31, "output": v.tolist(), "ok": True}),
    "json indented": lambda v, w: json.dumps({"output": [v.tolist()]}, indent=2),
    "bytes literal": lambda v, w: repr(bytearray(v.tobytes())),
    "base64": lambda v, w: base64.encodebytes(v.tobytes()).decode(),
}


def _make_line_wrapper(prefix, suffix=""):
    return lambda text: "".join(f"{prefix}{line}{suffix}\n" for line in text.splitlines()).encode()


WRAPPERS = {
    "none": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "double spaced": lambda text: text.replace("\n", "\n\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-8 mark": lambda text: text.encode("utf-8-sig"),
    "typeset": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    "arduino": _make_line_wrapper("8:37:07.011 -> "),
    "minicom": _make_line_wrapper("[2026-11-03 14:05:07.000] "),
    "tera term": _make_line_wrapper("[Tue Nov 03 14:05:07.123 2026] "),
    "tio": _make_line_wrapper("[14:05:07.000] "),
    "esp-idf": _make_line_wrapper("\x1b[0;32mI (950) nn: ", "\x1b[0m"),
    "zephyr": _make_line_wrapper("[00:00:01.234,567] <inf> app: "),
    "rtt": _make_line_wrapper("00> "),
    "chatter": lambda text: (
        b"\xff\x00\x81boot 3\nclock: 800\ntook 31 ms\n" + text.encode() + b"\nfound 2, 1 new\n"
    ),
}
