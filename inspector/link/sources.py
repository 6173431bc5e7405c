"""Creating a link from a source string such as "COM3" or "tcp:HOST:PORT"."""

import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from inspector.core.errors import LinkError
from inspector.link.base import Link, LinkSettings
from inspector.link.files import FileLink, ReplayLink
from inspector.link.pipes import StandardInputLink
from inspector.link.serial_port import SerialLink
from inspector.link.tcp import TcpLink

_SCHEMES: Mapping[str, Callable[[str, LinkSettings], Link]] = {
    "serial": SerialLink,
    "tcp": TcpLink,
    "socket": TcpLink,
    "follow": lambda path, _: FileLink(Path(path)),
    "replay": lambda path, settings: ReplayLink(Path(path), settings.baud, settings.replay_speed),
}
_COM_PORT = re.compile(r"(?i)(\\\\\.\\)?COM\d+")
_PORT_NAME = re.compile(rf"{_COM_PORT.pattern}|/dev/.+")
_HOST_AND_PORT = re.compile(r"([\w.-]*|\[[\w:]+\]):\d+")
_FILE_IDLE_TIMEOUT_S = 2.0


def create_link(source: str, settings: LinkSettings) -> Link:
    """Return the link for `source`, not yet opened."""
    if settings.baud < 1:
        raise LinkError(f"The baud rate cannot be {settings.baud}; most boards use 115200.")
    if not settings.replay_speed > 0:
        raise LinkError(
            f"The replay speed cannot be {settings.replay_speed:g}; give a factor above 0."
        )
    scheme, colon, address = source.partition(":")
    if source == "-":
        return StandardInputLink()
    if colon and scheme.lower() in _SCHEMES:
        return _SCHEMES[scheme.lower()](address, settings)
    if _HOST_AND_PORT.fullmatch(source):
        return TcpLink(source, settings)
    # On Windows stat() opens the device, which can toggle DTR and fails if the port is in use.
    if sys.platform == "win32" and _COM_PORT.fullmatch(source):
        return SerialLink(source, settings)
    path = Path(source)
    try:
        if path.is_file():
            return FileLink(path, _FILE_IDLE_TIMEOUT_S)
        if _PORT_NAME.fullmatch(source) or path.is_char_device():
            return SerialLink(source, settings)
    except OSError as error:
        raise LinkError(f"Cannot read {path}: {error.strerror}; check the path.") from error
    raise LinkError(
        f"{source!r} is neither a port nor a file; give a port such as COM3 or /dev/ttyACM0, "
        "tcp:HOST:PORT, a log file, or - for standard input."
    )
