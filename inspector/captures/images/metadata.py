"""Removing an image's metadata, such as its GPS position, while keeping pixels and orientation.

Pillow cannot rewrite a JPEG without recompressing it, so JPEG and PNG files are filtered through
an allowlist of segments. Other formats are converted to PNG.
"""

import io
import re
import warnings
import zlib
from collections.abc import Iterator

from PIL import ExifTags, Image, ImageOps

from inspector.captures.images.image_files import DECODE_ERRORS, is_image_file, read_image
from inspector.core.errors import CaptureError, InspectorError

_JPEG_SIGNATURE, _PNG_SIGNATURE = b"\xff\xd8", b"\x89PNG\r\n\x1a\n"
# FF 00 is a stuffed byte, FF FF is padding, and TEM, RST0-7 and SOI have no length field.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_APP0, _APP1, _SOS, _EOI = 0xE0, 0xE1, 0xDA, 0xD9
_JPEG_COLOR_SEGMENTS = {0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
_PNG_IMAGE_CHUNKS = {
    *(b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"bKGD", b"pHYs", b"acTL", b"fcTL", b"fdAT"),
    *(b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"sBIT", b"cICP"),
}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_BMP_PPM_OR_WEBP = re.compile(rb"BM|P[1-6]|RIFF")
_METADATA_SIGNATURE = re.compile(rb"Exif|EXIF|eXIf|XMP |xmpmeta|GPSL")


def strip_metadata(content: bytes, name: str) -> bytes:
    """Raises `InspectorError` for an image that can be neither filtered nor decoded."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # malformed EXIF
        if content.startswith(_JPEG_SIGNATURE):
            return _strip_jpeg(content)
        if content.startswith(_PNG_SIGNATURE):
            return _strip_png(content)
        if _BMP_PPM_OR_WEBP.match(content) and not _METADATA_SIGNATURE.search(content):
            return content
        try:
            return _convert_to_png(content, name)
        except InspectorError as error:
            if not is_image_file(content):
                return content
            raise CaptureError(
                f"{name} cannot be decoded, so its metadata (which may include a GPS position) "
                "cannot be removed; convert it to JPEG or PNG, or remove it from the case."
            ) from error


def _create_orientation_exif(content: bytes) -> bytes:
    """An EXIF block with only the orientation; empty if the image needs no rotation or flip."""
    try:
        image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (*DECODE_ERRORS, Image.DecompressionBombError):
        return b""
    if orientation not in range(2, 9):
        return b""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = int(orientation)
    return exif.tobytes()


def _create_jpeg_segment(marker: int, payload: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload


def _iterate_jpeg_segments(content: bytes) -> Iterator[bytes]:
    """Up to the first EOI. An SOS segment includes its entropy-coded data."""
    end = len(_JPEG_SIGNATURE)
    while match := _JPEG_MARKER.search(content, end):
        start, marker = match.start(), match[0][1]
        if marker == _EOI:
            yield match[0]
            return
        end = match.end() + int.from_bytes(content[start + 2 : start + 4])
        if marker == _SOS:
            next_match = _JPEG_MARKER.search(content, end)
            end = next_match.start() if next_match else len(content)
        yield content[start:end]


def _strip_jpeg(content: bytes) -> bytes:
    header, segments = b"", []
    for segment in _iterate_jpeg_segments(content):
        marker = segment[1]
        if marker == _APP0 and segment.startswith(b"JFIF\0", 4):
            header = _create_jpeg_segment(_APP0, segment[4:16] + b"\0\0")  # a 0x0 thumbnail
        elif marker in _JPEG_COLOR_SEGMENTS:
            if segment.startswith(_JPEG_COLOR_SEGMENTS[marker], 4):
                segments.append(segment)
        elif marker < _APP0:
            segments.append(segment)
    if exif := _create_orientation_exif(content):
        header += _create_jpeg_segment(_APP1, exif)
    return b"".join([_JPEG_SIGNATURE, header, *segments])


def _strip_png(content: bytes) -> bytes:
    chunks, start, chunk_type = [], len(_PNG_SIGNATURE), b""
    while start < len(content) and chunk_type != b"IEND":
        end = start + 12 + int.from_bytes(content[start : start + 4])
        if (chunk_type := content[start + 4 : start + 8]) in _PNG_IMAGE_CHUNKS:
            chunks.append(content[start:end])
        start = end
    has_metadata = len(_PNG_SIGNATURE) + sum(map(len, chunks)) != len(content)
    if has_metadata and (exif := _create_orientation_exif(content).removeprefix(b"Exif\0\0")):
        body = b"eXIf" + exif
        chunks.insert(1, len(exif).to_bytes(4) + body + zlib.crc32(body).to_bytes(4))
    return b"".join([_PNG_SIGNATURE, *chunks])


def _convert_to_png(content: bytes, name: str) -> bytes:
    """Upright, in the image's own mode if PNG has it, and otherwise as `read_image` decodes it."""
    pixels = read_image(content, name).pixels
    image: Image.Image = Image.open(io.BytesIO(content))
    image = ImageOps.exif_transpose(image) if image.mode in _PNG_MODES else Image.fromarray(pixels)
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)  # writes no EXIF or text unless they are passed
    return file.getvalue()
