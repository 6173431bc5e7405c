"""The error lines with which inference runtimes report that a model cannot run.

The texts are those of TensorFlow Lite Micro, the Ethos-U core driver, Arm's evaluation kit, Edge
Impulse and OpenMV. Only numbers and operator names are kept, never the text of the line.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from inspector.captures.text.terminal import convert_to_utf8


class RuntimeErrorKind(Enum):
    """In order of precedence: a later kind is often the consequence of an earlier one."""

    SCHEMA_VERSION = auto()
    ARENA_TOO_SMALL = auto()
    OPERATOR_MISSING = auto()
    HYBRID_MODEL = auto()
    NPU_MISMATCH = auto()
    OPERATOR_FAILED = auto()
    ALLOCATION_FAILED = auto()
    INVOKE_FAILED = auto()


@dataclass(frozen=True)
class RuntimeErrorLine:
    """`values` are the named groups of the pattern that matched."""

    kind: RuntimeErrorKind
    file_name: str
    line_number: int
    values: Mapping[str, str]


_OPERATOR = r"(?P<operator>[A-Z][A-Z0-9_]{1,40})"
_PATTERN_TEXTS = (
    (RuntimeErrorKind.SCHEMA_VERSION, r"schema version (?P<version>-?\d{1,10}) (?:is )?not equal"),
    (
        RuntimeErrorKind.ARENA_TOO_SMALL,
        r"Requested: \d{1,10}, available:? \d{1,10}, missing: (?P<missing>\d{1,10})",
    ),
    (RuntimeErrorKind.ARENA_TOO_SMALL, r"to allocate (?:tensor arena|TFLite arena|memory for con)"),
    (RuntimeErrorKind.OPERATOR_MISSING, rf"find op for builtin opcode '{_OPERATOR}'"),
    (RuntimeErrorKind.OPERATOR_MISSING, rf"get registration from op code +{_OPERATOR}"),
    (RuntimeErrorKind.HYBRID_MODEL, r"Hybrid models are not supported"),
    (
        RuntimeErrorKind.NPU_MISMATCH,
        r"NPU config mismatch(?:[.:] npu\.macs_per_cc=(?P<npu_log2_macs>\d{1,2}),? "
        r"optimizer\.macs_per_cc=(?P<model_log2_macs>\d{1,2}))?",
    ),
    (
        RuntimeErrorKind.OPERATOR_FAILED,
        r"\(number (?P<layer>\d{1,5})f?\) failed to (?P<phase>prepare|invoke)",
    ),
    (RuntimeErrorKind.ALLOCATION_FAILED, r"AllocateTensors\(\) failed"),
    (RuntimeErrorKind.ALLOCATION_FAILED, r"Failed to allocate tensors"),
    (RuntimeErrorKind.INVOKE_FAILED, r"Invoke failed"),
)
# Each pattern starts with a literal, which lets the search skip through a long log.
_PATTERNS = [(kind, re.compile(pattern.encode())) for kind, pattern in _PATTERN_TEXTS]
_KEYWORDS = re.compile("schema|missing:|allocate|opcode|op code|Hybrid|NPU config|failed")


def find_runtime_error_in_line(line: str, line_number: int) -> RuntimeErrorLine | None:
    """As `find_runtime_error`, for one line of a live log."""
    error = find_runtime_error("the log", line.encode()) if _KEYWORDS.search(line) else None
    return error and replace(error, line_number=line_number)


def find_runtime_error(name: str, content: bytes) -> RuntimeErrorLine | None:
    """Return the first line of the kind with the highest precedence, if the log has any."""
    content = convert_to_utf8(content)
    for kind, pattern in _PATTERNS:
        if match := pattern.search(content):
            values = {key: value.decode() for key, value in match.groupdict().items() if value}
            return RuntimeErrorLine(kind, name, content.count(b"\n", 0, match.start()) + 1, values)
    return None
