"""Reports, CSV files and saved cases contain no secrets, control characters or GPS position."""

import csv
import io
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from inspector.case.analysis import analyse
from inspector.case.archive import load_case, save_case
from inspector.case.case import Case
from inspector.case.input_file import InputFile, create_input_file
from inspector.core.errors import InspectorError
from inspector.demo.examples import load_teaching_case
from inspector.report.html import render_html_report
from inspector.report.redaction import redact_message
from inspector.report.results import escape_csv_cell, format_boxes_csv
from tests.cli.runner import MODEL, SCENE, run_cli

BOX_LINE = "BOX cls=0 q=63 x=1 y=1 w=90 h=90\n"
SECRET_LOGS = {
    "message": f"wifi password hunter2\n{BOX_LINE}DONE\n",
    "garbled box": f"{BOX_LINE}BOX cls=0 q=6 wifi's password hunter2\nDONE\n",
    "long garbled box": f"{BOX_LINE}BOX cls=0 q=6 password hunter2 {'wifi up ' * 11}\nDONE\n",
    "label prefix": "psk=hunter2 person (0.9) [ x: 8, y: 8, width: 16, height: 16 ]\n",
}
GPS_MARKER = b"SECRET-DATUM"
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><a exif:GPSLatitude="48,51.5N"/></x:xmpmeta>'


@pytest.mark.parametrize("name", SECRET_LOGS)
def test_the_report_includes_log_text_only_with_the_flag(tmp_path, name):
    log_path, report_path = tmp_path / "uart.log", tmp_path / "report.html"
    log_path.write_text(SECRET_LOGS[name])
    for flags in ((), ("--log",)):
        assert run_cli("report", log_path, MODEL, SCENE, "--out", report_path, *flags).status == 0
        page = report_path.read_text("utf-8")
        assert ("hunter2" in page) == bool(flags)
        assert str(tmp_path) not in page


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("The board's log has 'pw' in it.", "The board's log has [text omitted] in it."),
        ('Garbled: "it\'s pw". Retry.', "Garbled: [text omitted]. Retry."),
        ("Garbled: 'truncated pw.", "Garbled: [text omitted]"),
        ("Cannot read /home/ann/a.bin or 1/2.", "Cannot read a.bin or 1/2."),
        (r"Cannot read C:\Users\ann\a.bin.", "Cannot read a.bin."),
    ],
)
def test_messages_are_redacted(message, expected):
    assert redact_message(message) == expected


def test_control_characters_are_removed_from_html_and_csv():
    text = "a\x00b\x07c\x1b[2Jd\x7fe\x9bf\u202eg\udc80h"
    log = InputFile(text, "capture", f"{BOX_LINE}DONE\n".encode())
    analysis = analyse(replace(load_teaching_case("walker").with_files([log]), notes=text))
    rows = list(csv.reader(io.StringIO(format_boxes_csv([analysis]))))
    for output in (render_html_report(analysis, with_log=True).replace("\n", ""), "".join(rows[1])):
        assert "a\ufffdb" in output
        assert [char for char in output if unicodedata.category(char) in ("Cc", "Cf", "Cs")] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [("=1+1", "'=1+1"), ("\t@A1", "' @A1"), ("a;=1", "a;'=1"), ("a\r\n=1", "a =1"), ("a-b", "a-b")],
)
def test_a_csv_cell_is_never_a_formula(text, expected):
    assert escape_csv_cell(text) == expected


def encode_geotagged_image(image_format, orientation, **options):
    pixels = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.GPSInfo] = {2: (48.0, 51.0, 30.0), 18: GPS_MARKER.decode()}
    text_chunks = PngImagePlugin.PngInfo()
    text_chunks.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    file = io.BytesIO()
    Image.fromarray(pixels).save(
        file, image_format, exif=exif.tobytes(), xmp=XMP, pnginfo=text_chunks, **options
    )
    return file.getvalue()


def decode_upright(content):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB"))


def save_and_load_image(tmp_path, content):
    save_case(Case().with_files([create_input_file("image", content)]), tmp_path / "bug.m55case")
    return load_case(tmp_path / "bug.m55case").inputs.files[0].content


@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
@pytest.mark.parametrize(
    ("image_format", "options"),
    [
        *((name, {}) for name in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP", "GIF")),
        ("JPEG", {"progressive": True, "restart_marker_blocks": 1, "comment": GPS_MARKER}),
    ],
)
def test_a_saved_image_has_its_pixels_and_no_position(tmp_path, image_format, options, orientation):
    appended_image = encode_geotagged_image("JPEG", 1)
    original = encode_geotagged_image(image_format, orientation, **options) + appended_image
    saved = save_and_load_image(tmp_path, original)
    assert GPS_MARKER not in saved and b"GPSLatitude" not in saved
    image = Image.open(io.BytesIO(saved))
    assert set(image.getexif()) <= {ExifTags.Base.Orientation}
    assert "xmp" not in image.info
    np.testing.assert_array_equal(decode_upright(saved), decode_upright(original))
    assert save_and_load_image(tmp_path, saved) == saved


def test_a_truncated_jpeg_is_saved_without_its_position(tmp_path):
    saved = save_and_load_image(tmp_path, encode_geotagged_image("JPEG", 6)[:-300])
    assert GPS_MARKER not in saved and len(saved) > 600


def test_an_image_that_cannot_be_stripped_is_refused(tmp_path):
    with pytest.raises(InspectorError, match="GPS position"):
        save_and_load_image(tmp_path, b"\0\0\0\x18ftypheic" + bytes(40) + GPS_MARKER)
    assert list(tmp_path.iterdir()) == []
