import pytest

from inspector import InspectorError
from inspector.evaluate.dataset import DatasetDirectory, contains_labels, contains_multiple_frames
from testkit.teaching_captures import LABELS, SCENES, TEACHING, write_file


def write_and_group(directory, *names):
    for name in names:
        write_file(directory / name, "0 0.5 0.5 0.2 0.2" if name.endswith(".txt") else b"x")
    groups = DatasetDirectory.open(directory).groups
    return [
        " ".join(path.relative_to(directory).as_posix() for path in group.paths) for group in groups
    ]


def test_images_and_captures_pair_by_stem_in_natural_order(tmp_path):
    groups = write_and_group(
        tmp_path,
        "f10.jpg",
        "f2.JPG",
        "F2.bin",
        "f2.log",
        "f3.bin",
        ".DS_Store",
        "README.md",
        "Thumbs.db",
    )
    assert groups == ["F2.bin f2.log f2.JPG", "f3.bin", "f10.jpg"]


def test_equal_names_pair_within_their_own_directory(tmp_path):
    names = [f"{day}/{file}" for day in "ab" for file in ("dumps/1.bin", "photos/1.jpg")]
    assert write_and_group(tmp_path, *names) == [
        "a/dumps/1.bin a/photos/1.jpg",
        "b/dumps/1.bin b/photos/1.jpg",
    ]


def test_a_capture_is_not_paired_with_an_image_that_has_its_own_capture(tmp_path):
    assert write_and_group(tmp_path, "a/1.bin", "a/1.jpg", "b/1.bin") == [
        "a/1.bin a/1.jpg",
        "b/1.bin",
    ]


def test_a_subdirectory_with_one_image_is_one_frame(tmp_path):
    names = [f"{frame}/{file}" for frame in "12" for file in ("output.bin", "photo.jpg")]
    assert write_and_group(tmp_path, *names) == [
        "1/output.bin 1/photo.jpg",
        "2/output.bin 2/photo.jpg",
    ]


def test_yolo_files_beside_the_images_are_labels_and_not_captures(tmp_path):
    assert write_and_group(tmp_path, "1.jpg", "1.txt", "classes.txt") == ["1.jpg"]
    assert DatasetDirectory.open(tmp_path).label_paths[0] == tmp_path


def test_a_text_dump_is_a_capture(tmp_path):
    write_file(tmp_path / "1.txt", "0 1 0 0 1\n12 -128 7 3 9\n")
    assert write_and_group(tmp_path, "1.jpg") == ["1.txt 1.jpg"]


def test_labels_are_found_inside_or_beside_the_directory():
    assert (
        DatasetDirectory.open(TEACHING).label_paths[0]
        == DatasetDirectory.open(SCENES).label_paths[0]
        == LABELS
    )
    assert contains_labels(LABELS) and not contains_labels(SCENES)


def test_one_frames_dumps_are_not_taken_for_many_frames(tmp_path):
    write_and_group(tmp_path, "op000.bin", "op001.bin", "photo.jpg")
    assert contains_multiple_frames(SCENES) and not contains_multiple_frames(tmp_path)


def test_a_directory_without_frames_is_rejected(tmp_path):
    with pytest.raises(InspectorError, match="no images or captures"):
        write_and_group(tmp_path, "notes.md")


def test_symlinked_directories_are_listed_once(tmp_path):
    write_file(tmp_path / "store/2.jpg", b"x")
    (day := tmp_path / "day").mkdir()
    for name, target in {"a-latest": "own", "images": "../store", "up": ".."}.items():
        (day / name).symlink_to(target)
    assert write_and_group(day, "own/1.jpg") == ["images/2.jpg", "own/1.jpg"]


def test_json_metadata_is_ignored_but_board_json_is_a_capture(tmp_path):
    write_file(tmp_path / "1.json", '{"exposure": 1250, "gains": [1.5, 1, 2]}')
    write_file(tmp_path / "2.json", '{"type": 1, "data": {"boxes": []}}')
    write_file(tmp_path / "3.json", f'{{"output": {list(range(99))}}}')
    groups = write_and_group(tmp_path, "1.jpg", "2.jpg", "3.jpg", "bug.m55case")
    assert groups == ["1.jpg", "2.json 2.jpg", "3.json 3.jpg"]
