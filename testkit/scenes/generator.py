"""Labelled scenes for a trail camera. Positions and sizes are normalized to the image size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from testkit.scenes import figures
from testkit.scenes.pen import Colour, Pen, blend, darken, lighten

CLASS_NAMES = ("person", "animal", "vehicle")
DrawFunction = Callable[[Pen, Random], None]
CornerBox = tuple[float, float, float, float]

# Each object type's class index (None if unlabelled), and its height at the bottom edge.
OBJECT_TYPES: dict[DrawFunction, tuple[int | None, float]] = {
    figures.draw_person: (0, 0.46),
    figures.draw_waving_person: (0, 0.46),
    figures.draw_deer: (1, 0.42),
    figures.draw_fox: (1, 0.2),
    figures.draw_bear: (1, 0.28),
    figures.draw_car: (2, 0.3),
    figures.draw_van: (2, 0.48),
    figures.draw_statue: (None, 0.42),
}

# Colours of the zenith, horizon, sun and grass, for noon, morning, evening and overcast.
PALETTES = (
    ((84, 156, 226), (204, 230, 244), (255, 248, 208), (126, 178, 88)),
    ((122, 170, 222), (252, 228, 188), (255, 240, 190), (142, 180, 92)),
    ((88, 104, 176), (252, 186, 132), (255, 224, 160), (104, 146, 82)),
    ((146, 168, 194), (220, 226, 230), (238, 240, 238), (112, 160, 102)),
)


@dataclass(frozen=True)
class SceneObject:
    """An object whose base is at (x, y). `seed` determines its colours and pose."""

    draw: DrawFunction
    x: float
    y: float
    height: float
    facing: int = 1
    seed: int = 0

    def compute_box(self) -> CornerBox:
        """Return left, top, right and bottom, clipped to the image."""
        pen = Pen(None, self.x, self.y, self.height, self.facing)
        self.draw(pen, Random(self.seed))
        return tuple(min(max(edge, 0.0), 1.0) for edge in pen.box)


@dataclass(frozen=True)
class Scene:
    seed: int
    objects: tuple[SceneObject, ...]

    def compute_labels(self) -> list[tuple[int, CornerBox]]:
        classes = [OBJECT_TYPES[scene_object.draw][0] for scene_object in self.objects]
        pairs = zip(classes, self.objects, strict=True)
        return [
            (index, scene_object.compute_box())
            for index, scene_object in pairs
            if index is not None
        ]

    def render(self, size: int, oversampling: int = 2) -> Image.Image:
        rng, full_size = Random(self.seed), size * oversampling
        image, scenery = _draw_landscape(rng, full_size)
        draw = ImageDraw.Draw(image, "RGBA")
        # Scenery is drawn first, so that it never occludes a labelled object.
        for layer in (scenery, self.objects):
            for scene_object in sorted(layer, key=lambda scene_object: scene_object.y):
                left, _, right, _ = scene_object.compute_box()
                ground = Pen(
                    draw, (left + right) / 2 * full_size, scene_object.y * full_size, full_size
                )
                ground.draw_ellipse(
                    (20, 40, 30, 56), 0, 0, (right - left) * 0.5, scene_object.height * 0.045
                )
                pen = Pen(
                    draw,
                    scene_object.x * full_size,
                    scene_object.y * full_size,
                    scene_object.height * full_size,
                    scene_object.facing,
                )
                scene_object.draw(pen, Random(scene_object.seed))
        return image.reduce(oversampling)


def generate_scene(seed: int) -> Scene:
    rng = Random(f"cast {seed}")
    kind = rng.random()
    objects: list[SceneObject] = []
    if kind < 0.15:
        draw_functions = rng.choices(
            (figures.draw_person, figures.draw_waving_person), (5, 1), k=rng.randint(6, 14)
        )
    else:
        draw_functions = rng.choices(
            list(OBJECT_TYPES), (4, 1, 3, 2, 2, 3, 2, 2.5), k=rng.randint(0, 5)
        )
    if kind > 0.82:
        vehicle = _generate_object(
            rng, rng.choice((figures.draw_van, figures.draw_van, figures.draw_car)), 1.0
        )
        adjacent_person = replace(
            _generate_object(
                rng, rng.choice((figures.draw_person, figures.draw_waving_person)), 1.0
            ),
            x=min(max(vehicle.x + rng.choice((-1, 1)) * rng.uniform(0.06, 0.18), 0.08), 0.92),
            y=vehicle.y + 0.012,
            height=vehicle.height * rng.uniform(0.85, 1.1),
        )
        objects, draw_functions = [vehicle, adjacent_person], draw_functions[:2]
    boxes = [scene_object.compute_box() for scene_object in objects]
    for draw_function in draw_functions:
        for _ in range(6):
            scene_object = _generate_object(rng, draw_function, 0.72 if kind < 0.15 else 1.0)
            box = scene_object.compute_box()
            if all(_compute_overlap(box, other) < 0.25 for other in boxes):
                objects.append(scene_object)
                boxes.append(box)
                break
    return Scene(seed, tuple(objects))


def _generate_object(rng: Random, draw_function: DrawFunction, scale: float) -> SceneObject:
    y = rng.uniform(0.55, 0.98)
    height = OBJECT_TYPES[draw_function][1] * (y - 0.1) / 0.9 * rng.uniform(0.8, 1.3) * scale
    return SceneObject(
        draw_function, rng.uniform(0.06, 0.94), y, height, rng.choice((-1, 1)), _generate_seed(rng)
    )


def _generate_seed(rng: Random) -> int:
    return rng.getrandbits(32)


def _compute_overlap(a: CornerBox, b: CornerBox) -> float:
    """Return the intersection area divided by the area of the smaller box."""
    width, height = (max(0.0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    return width * height / min((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))


def _draw_gradient(top: Colour, bottom: Colour, width: int, height: int) -> Image.Image:
    column = np.linspace(top, bottom, height).astype(np.uint8)[:, None]
    return Image.fromarray(column).resize((width, height), Image.Resampling.NEAREST)


def _draw_landscape(rng: Random, size: int) -> tuple[Image.Image, list[SceneObject]]:
    """Return the background image, and the trees and rocks to draw on it."""
    zenith, haze, sun, grass = rng.choice(PALETTES)
    grass = blend(grass, (170, 176, 90), rng.uniform(0, 0.35))
    horizon = rng.uniform(0.38, 0.48)
    skyline = round(horizon * size)
    image = Image.new("RGB", (size, size))
    image.paste(_draw_gradient(zenith, haze, size, skyline))
    pen = Pen(ImageDraw.Draw(image, "RGBA"), 0, skyline, size)
    x, y = rng.random(), rng.uniform(0.2, 0.33)
    for radius, alpha in ((0.1, 36), (0.07, 60), (0.045, 255)):
        pen.draw_ellipse((*sun, alpha), x, y, radius)
    for _ in range(rng.randint(1, 3)):
        x, y = rng.random(), rng.uniform(0.22, 0.38)
        for dx, dy, rx, ry in (
            (0, 0, 0.1, 0.018),
            (-0.025, 0.016, 0.04, 0.026),
            (0.03, 0.012, 0.035, 0.02),
        ):
            pen.draw_ellipse(lighten(haze, 0.7), x + dx, y + dy, rx, ry)
    for colour, rise in (
        (blend(zenith, haze, 0.3), 0.17),
        ((86, 128, 140), 0.1),
        ((70, 124, 96), 0.04),
    ):
        phase, frequency = rng.uniform(0, 7), rng.uniform(5, 10)
        ridge = [
            value
            for x in np.linspace(0, 1, 41)
            for value in (
                x,
                rise
                * (
                    1 + 0.3 * math.sin(phase + x * frequency) + 0.12 * math.sin(x * frequency * 2.7)
                ),
            )
        ]
        pen.draw_polygon(blend(darken(colour, 0.1), haze, 0.2), *ridge, 1, 0, 0, 0)
    meadow = _draw_gradient(blend(grass, haze, 0.25), darken(grass, 0.18), size, size - skyline)
    image.paste(meadow, (0, skyline))
    _draw_ground(pen, rng, grass, 1 - horizon)

    scenery = []
    for draw_function, count, depth, height in (
        (figures.draw_pine, rng.randint(3, 9), 0.08, 0.24),
        (figures.draw_oak, rng.randint(0, 2), 0.1, 0.26),
        (figures.draw_bush, rng.randint(1, 3), 0.14, 0.06),
        (figures.draw_rock, rng.randint(0, 2), 0.14, 0.045),
    ):
        for _ in range(count):
            near = rng.random()
            y = horizon + 0.01 + near * depth
            scenery.append(
                SceneObject(
                    draw_function, rng.random(), y, height * (0.55 + near), 1, _generate_seed(rng)
                )
            )
    return image, scenery


def _draw_ground(pen: Pen, rng: Random, grass: Colour, depth: float) -> None:
    for _ in range(40):
        x, near = rng.random(), rng.uniform(0.1, 1)
        y, height = -near * depth, 0.022 * near
        pen.draw_polygon(
            darken(grass, 0.3),
            x - height / 2,
            y + height * 0.7,
            x,
            y,
            x + height * 0.7,
            y + height,
            x + height / 2,
            y,
            x - height / 3,
            y,
        )
        if rng.random() < 0.3:
            pen.draw_ellipse(rng.choice((figures.CREAM, (250, 220, 90))), x, y + height, height / 4)
    start, end, bend = rng.uniform(0.3, 0.7), rng.uniform(0.2, 0.8), rng.uniform(-0.14, 0.14)
    for colour, width in (((176, 160, 112), 0.27), ((208, 186, 142), 0.24)):
        outline = []
        for direction in (-1, 1):
            for near in np.linspace(0, 1, 25)[::direction]:
                middle = start + (end - start) * near + bend * math.sin(near * 6)
                outline += [middle + direction * width * (0.04 + near), -near * depth]
        pen.draw_polygon(colour, *outline)
