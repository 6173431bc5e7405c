"""Decoding of image files."""

import io
import re
import struct
import warnings
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from inspector.core import limits
from inspector.core.errors import CaptureError
from inspector.core.frame import SourceImage

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
DECODE_ERRORS = (OSError, ValueError, SyntaxError, TypeError, KeyError, EOFError, struct.error)
# Long enough that a tensor's first bytes do not match by chance.
_MAGIC = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff[\xc0-\xfe][\x00-\xff]{2}(?:JFIF|Exif)|GIF8[79]a|II\*\x00|MM\x00\*"
    rb"|\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef\xfe]|RIFF....WEBP|P[1-6]\s+(?:#.*?\n\s*)?\d+\s+\d+\s"
    rb"|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0|....ftyp(?:avif|hei[cx]|mif1)",
    re.DOTALL,
)


def is_image_file(content: bytes) -> bool:
    return _MAGIC.match(content[:1024]) is not None


def read_image(content: bytes, name: str, lossy: bool = False) -> SourceImage:
    """Decode to 8-bit RGB, with EXIF orientation applied. Alpha is dropped, as in training."""
    from PIL import Image, ImageOps

    if content[4:8] == b"ftyp" and b"hei" in content[8:40]:
        raise CaptureError(f"{name} is a HEIC image, which cannot be read; save it as JPEG.")
    Image.preinit()
    formats = [kind for kind in _FORMATS if kind != "AVIF" or content[4:8] == b"ftyp"]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # odd EXIF, and a size warning that our limit replaces
            image = Image.open(io.BytesIO(content), formats=formats)
            limits.IMAGE_PIXELS.check(image.width * image.height, name)
            return SourceImage(name, _convert_to_rgb(ImageOps.exif_transpose(image)), lossy)
    except Image.DecompressionBombError as error:
        raise CaptureError(
            f"{name} is over the limit of {limits.IMAGE_PIXELS.maximum:,} pixels; scale it down."
        ) from error
    except DECODE_ERRORS as error:
        raise CaptureError(
            f"{name} is corrupt or truncated, and cannot be decoded as an image; save it again."
        ) from error


def _convert_to_rgb(image: "Image") -> NDArray[np.uint8]:
    if not image.mode.startswith(("I", "F")):
        return np.asarray(image.convert("RGB"))
    # Pillow's own conversion clips 16-bit and float grey at 255, giving a white image.
    levels = np.nan_to_num(np.asarray(image))
    if image.mode == "F":
        levels = np.rint(levels * 255 if levels.max() <= 1 else levels)
    else:
        levels = levels >> 8
    return np.repeat(np.clip(levels, 0, 255).astype(np.uint8)[..., None], 3, axis=2)
