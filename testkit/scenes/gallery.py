"""The scenes bundled with the model. Each demonstrates one effect; none is in the training set."""

from collections.abc import Mapping
from pathlib import Path

from testkit.scenes.figures import (
    draw_bear,
    draw_car,
    draw_deer,
    draw_fox,
    draw_person,
    draw_statue,
    draw_van,
    draw_waving_person,
)
from testkit.scenes.generator import Scene, SceneObject

IMAGE_SIZE = 512
# The last person is the smallest and has the lowest score, so a candidate limit drops it first.
_CROWD = (
    (0.08, 0.7, 0.26),
    (0.23, 0.66, 0.24),
    (0.38, 0.69, 0.26),
    (0.54, 0.65, 0.23),
    (0.7, 0.7, 0.26),
    (0.15, 0.97, 0.32),
    (0.33, 0.94, 0.27),
    (0.5, 0.98, 0.33),
    (0.67, 0.96, 0.26),
    (0.85, 0.93, 0.33),
    (0.88, 0.55, 0.125),
)

GALLERY = {
    "walker": Scene(100_020, (SceneObject(draw_person, 0.46, 0.88, 0.46, 1, 4),)),
    "deer": Scene(100_003, (SceneObject(draw_deer, 0.46, 0.86, 0.42, 1, 1),)),
    "empty": Scene(100_004, ()),
    "person-by-car": Scene(
        100_021,
        (
            SceneObject(draw_van, 0.46, 0.9, 0.47, 1, 7),
            SceneObject(draw_waving_person, 0.55, 0.912, 0.48, 1, 6),
        ),
    ),
    "crowd": Scene(
        100_006,
        tuple(
            SceneObject(draw_person, *position, (1, -1)[seed % 3 == 0], seed)
            for seed, position in enumerate(_CROWD)
        ),
    ),
    "deer-and-statue": Scene(
        100_007,
        (
            SceneObject(draw_deer, 0.25, 0.88, 0.38, 1, 3),
            SceneObject(draw_statue, 0.76, 0.82, 0.36, -1, 1),
        ),
    ),
    "fox": Scene(100_008, (SceneObject(draw_fox, 0.56, 0.88, 0.2, -1, 1),)),
    "bear": Scene(100_009, (SceneObject(draw_bear, 0.42, 0.86, 0.28, 1, 1),)),
    "pickup": Scene(100_010, (SceneObject(draw_car, 0.5, 0.84, 0.27, 1, 1),)),
    "two-hikers": Scene(
        100_011,
        (
            SceneObject(draw_person, 0.4, 0.9, 0.44, 1, 11),
            SceneObject(draw_waving_person, 0.61, 0.84, 0.39, 1, 5),
        ),
    ),
    "far-away": Scene(
        100_012,
        (
            SceneObject(draw_person, 0.3, 0.57, 0.19, 1, 8),
            SceneObject(draw_fox, 0.72, 0.6, 0.09, -1, 2),
        ),
    ),
    "trailhead": Scene(
        100_013,
        (
            SceneObject(draw_car, 0.28, 0.66, 0.2, 1, 2),
            SceneObject(draw_deer, 0.8, 0.68, 0.27, -1, 4),
            SceneObject(draw_person, 0.57, 0.94, 0.44, 1, 9),
            SceneObject(draw_fox, 0.2, 0.92, 0.17, 1, 3),
        ),
    ),
}


def write_scenes(directory: Path, scenes: Mapping[str, Scene], oversampling: int = 4) -> None:
    """Write `scenes/NAME.jpg`, and YOLO labels to `labels/NAME.txt`, under `directory`."""
    for subdirectory in ("scenes", "labels"):
        (directory / subdirectory).mkdir(parents=True, exist_ok=True)
    for name, scene in scenes.items():
        scene.render(IMAGE_SIZE, oversampling).save(
            directory / "scenes" / f"{name}.jpg", quality=88, subsampling=0, optimize=True
        )
        lines = [
            f"{index} {(x0 + x1) / 2:.5f} {(y0 + y1) / 2:.5f} {x1 - x0:.5f} {y1 - y0:.5f}\n"
            for index, (x0, y0, x1, y1) in scene.compute_labels()
        ]
        (directory / "labels" / f"{name}.txt").write_text("".join(lines), newline="\n")
