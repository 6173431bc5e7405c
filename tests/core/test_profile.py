import pytest

from inspector.core.anchors import parse_anchors
from inspector.core.errors import ProfileError
from inspector.core.pipeline import Pipeline
from inspector.core.profile import load_profile, parse_profile

VALID_PROFILE = """labels = ["Käfer", "car"]
[input]
fit = "letterbox"
[[outputs]]
shape = [1, 6, 21]
scale = 0.5
zero_point = -128
[postprocess]
conf = 0.4
"""


def parse_profile_text(text, encoding="utf-8"):
    return parse_profile(text.encode(encoding), "p.toml", None)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (VALID_PROFILE, "utf-8-sig"),
        (VALID_PROFILE, "utf-16"),
        (VALID_PROFILE, "cp1252"),
        (VALID_PROFILE.replace("\n", "\r\n\r\n"), "utf-8"),
        (
            VALID_PROFILE.replace("[input]", "[Input]").replace(
                'fit = "letterbox"', 'FIT = "Letterbox"'
            ),
            "utf-8",
        ),
        (VALID_PROFILE.replace("0.4", '"0.4"'), "utf-8"),
    ],
)
def test_a_profile_reads_the_same_however_it_was_saved(text, encoding):
    profile = parse_profile_text(text, encoding)
    assert profile.labels == ("Käfer", "car")
    assert profile.settings == {"input.fit": "letterbox", "postprocess.conf": 0.4}
    assert profile.outputs[0].to_spec(0).quantization.scale == 0.5
    assert parse_profile_text(profile.to_toml()) == profile


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("conf =", "cnof =", "did you mean conf"),
        ("[input]", "[inptu]", "did you mean input"),
        ("0.4", "40", "postprocess.conf cannot be 40"),
        ("0.4", "nan", "postprocess.conf cannot be nan"),
        ("0.4", "0,4", "not valid TOML.*line 9"),
        ("letterbox", "pad", "use one of stretch, letterbox, crop"),
        ("[[outputs]]", "[outputs]", "double brackets"),
        ("zero_point = -128", "", "both its scale and zero_point"),
        ("-128", "128", "uint8"),
        ("[1, 6, 21]", "[99999, 99999]", "over the limit"),
        ("conf = 0.4", 'preset = "m5"', "did you mean m55"),
    ],
)
def test_an_invalid_value_error_names_the_cause(old, new, message):
    with pytest.raises(ProfileError, match=f"p.toml.*{message}"):
        parse_profile_text(VALID_PROFILE.replace(old, new))


def test_label_and_prior_files_are_relative_to_the_profile(tmp_path):
    (tmp_path / "имена.txt").write_bytes(b"cat\r\n\r\ntraffic light\r\n")
    (tmp_path / "priors.csv").write_text("y,x,h,w\n0.5,0.25,1,1e-1\n")
    (tmp_path / "p.toml").write_text('labels = "имена.txt"\n[head]\npriors = "priors.csv"', "utf-8")
    profile = load_profile(tmp_path / "p.toml")
    assert profile.labels == ("cat", "traffic light")
    assert profile.settings["head.priors"] == ((0.5, 0.25, 1, 0.1),)


def test_user_edits_and_a_later_preset_override_a_preset():
    pipeline = Pipeline().edit({"postprocess.conf": 0.3}).edit({"postprocess.preset": "st"})
    assert (pipeline.postprocess.conf, pipeline.postprocess.iou) == (0.3, 0.5)
    assert pipeline.get_origin("input.fit") == "preset"
    restored = pipeline.edit({"postprocess.preset": "exact"})
    assert restored == Pipeline().edit({"postprocess.conf": 0.3})


GROUPED = (((10, 13), (16, 30)), ((30, 61), (62, 45)))
FLAT = (GROUPED[0] + GROUPED[1],)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("anchors = 10,13,  16,30,  30,61,  62,45", FLAT),
        ("[yolo]\nmask = 0,1\nanchors = 10,13, 16,30, 30,61, 62,45\nclasses=80\nnum=4", FLAT),
        ("anchors:\n  - [10,13, 16,30]  # P3/8\n  - [30,61, 62,45]  # P4/16", GROUPED),
        ("nc: 80\nanchors:\n- [10,13, 16,30]\n- [30,61, 62,45]\nhead: [[-1, 1, Conv]]", GROUPED),
        ("- - 10\n  - 13\n  - 16\n  - 30\n- - 30\n  - 61\n  - 62\n  - 45", GROUPED),
        ("p3: &p3 [10, 13, 16, 30]\nanchors: [*p3, [30, 61, 62, 45]]", GROUPED),
        ("anchors: - [10,13, 16,30] - [30,61, 62,45]", GROUPED),
        ('{"size": 416, "anchors": [[10, 13], [16, 30], [30, 61], [62, 45]]}', FLAT),
        ("[[[10, 13], [16, 30]], [[30, 61], [62, 45]]]", GROUPED),
        ("[(10, 13), (16, 30), (30, 61), (62, 45)]", FLAT),
        (
            "tensor([[[10., 13.],\n [16., 30.]],\n [[30., 61.],\n [62., 45.]]], device='cuda:0')",
            GROUPED,
        ),
        ("[[10. 13.]\n [16. 30.]\n [30. 61.]\n [62. 45.]]", FLAT),
        (
            "const float32_t ANCHORS[2*NB] = {10.0f, 13.0f, 16.0f, 30.0f, 30.f, 61.f, 62.f, 45.f};",
            FLAT,
        ),
    ],
)
def test_anchors_are_read_as_training_tools_print_them(text, expected):
    assert parse_anchors(text) == expected


def test_an_odd_count_of_anchor_numbers_is_refused():
    with pytest.raises(ProfileError, match="holds 3 numbers"):
        parse_anchors("10, 13, 16")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ('labels = "C:\\Users\\a.txt"', "path with /"),
        ("[input]\nfit = “crop”", "straight quotes"),
        ("[input]\nfit = crop", "put text in"),
        ("[postprocess]\nconf = 0,4", "decimal point"),
        ("conf = 0.4", r"the line \[postprocess\] above"),
        ('[input]\nlabels = ["a"]', "above the first table"),
    ],
)
def test_a_common_toml_error_states_its_remedy(text, remedy):
    with pytest.raises(ProfileError, match=remedy):
        parse_profile_text(text)


def test_a_scalar_is_broadcast_to_size_mean_and_std():
    settings = parse_profile_text("[input]\nsize = 96\nmean = 0.5\nstd = [0.25]").settings
    assert list(settings.values()) == [(96, 96), (0.5,) * 3, (0.25,) * 3]
