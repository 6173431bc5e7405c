import pytest

from inspector.core.errors import ProfileError
from inspector.core.setting_text import parse_setting


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("postprocess.conf", "0,250", 0.25),
        ("postprocess.conf", '"0.4"', 0.4),
        ("postprocess.max_boxes", "0x20", 32),
        ("postprocess.agnostic", "true", True),
        ("audio.length", "1,000,000", 1_000_000),
        ("audio.start", "−1e-1", -0.1),
        ("input.size", "320x240", [320, 240]),
        ("input.range", "[0,255]", [0, 255]),
        ("input.fit", " crop", "crop"),
        ("head.priors", "[[1, 2, 3, 4]]", [[1, 2, 3, 4]]),
        ("capture.address", "0x2000", 8192),
    ],
)
def test_text_is_parsed_by_the_type_of_its_key(key, text, expected):
    assert parse_setting(key, text) == expected


@pytest.mark.parametrize(
    ("text", "message"), [("16,000", "16000 or 16.000"), ("inf", "not a number"), ("", "not a")]
)
def test_an_ambiguous_or_invalid_number_is_rejected(text, message):
    with pytest.raises(ProfileError, match=message):
        parse_setting("audio.sample_rate", text)
