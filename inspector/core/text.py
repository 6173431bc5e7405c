"""Escaping untrusted text for exported files."""

import re

# C0 and C1 controls except tab and line feed, DEL, bidirectional overrides, and surrogates.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def replace_control_characters(text: str) -> str:
    """Replace control characters with U+FFFD. Tab and LF are kept, and CR LF becomes LF."""
    return _CONTROL_CHARACTER.sub("\ufffd", text.replace("\r\n", "\n"))
