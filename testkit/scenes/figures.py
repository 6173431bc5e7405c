"""Drawing functions for scene objects. Each object is about one unit tall, and faces right."""

from random import Random

from testkit.scenes.pen import Colour, Pen, blend, darken, lighten

INK = (32, 30, 38)
CREAM = (246, 236, 214)
GLASS = (176, 216, 234)
SLATE = (74, 112, 168)
SKINS = ((244, 200, 164), (226, 170, 124), (184, 126, 84), (128, 84, 56))
HAIRS = ((48, 34, 28), (108, 66, 34), (208, 164, 78), (190, 190, 190))
JACKETS = ((222, 52, 48), (244, 132, 30), (248, 204, 48), (206, 58, 122), (238, 236, 228))
TROUSERS = ((38, 56, 108), (52, 78, 138), (48, 50, 62))
PAINTS = ((204, 44, 44), (40, 104, 204), (240, 190, 44), (232, 234, 236), (28, 150, 168))


def draw_person(pen: Pen, rng: Random, waving: bool = False) -> None:
    skin, hair, jacket, trousers = map(rng.choice, (SKINS, HAIRS, JACKETS, TROUSERS))
    stride = rng.uniform(0.06, 0.17)
    swing = rng.uniform(0.14, 0.19)
    if rng.random() < 0.5:
        pen.draw_rectangle(darken(rng.choice(PAINTS), 0.3), -0.21, 0.48, -0.03, 0.79, radius=0.06)
    for direction, colour in ((-1, darken(trousers)), (1, trousers)):
        foot = direction * stride
        pen.draw_line(colour, 0.095, direction * 0.045, 0.46, foot * 0.7 + 0.015, 0.26, foot, 0.07)
        pen.draw_rectangle((70, 46, 32), foot - 0.05, 0, foot + 0.085, 0.06, radius=0.025)
    arms = [(-0.15, 0.61, -swing, 0.48), (0.15, 0.62, swing + 0.02, 0.51)]
    if waving:
        arms = [(-0.2, 0.63, -0.26, 0.52), (0.22, 0.76, 0.28, 0.92)]
    for direction, arm in zip((-1, 1), arms, strict=True):
        pen.draw_line(darken(jacket, 0.14), 0.075, direction * 0.09, 0.745, *arm)
        pen.draw_ellipse(skin, *arm[2:], 0.04)
    pen.draw_rectangle(jacket, -0.11, 0.43, 0.11, 0.8, radius=0.06)
    pen.draw_line(darken(jacket), 0.01, 0.03, 0.45, 0.03, 0.78)
    pen.draw_ellipse(hair, -0.005, 0.9, 0.088, 0.092)
    pen.draw_ellipse(skin, 0.02, 0.875, 0.074, 0.08)
    for eye in (0.015, 0.062):
        pen.draw_ellipse(INK, eye, 0.885, 0.009)
    if rng.random() < 0.5:
        hat = rng.choice(JACKETS)
        pen.draw_rectangle(hat, -0.075, 0.93, 0.085, 1.01, radius=0.035)
        pen.draw_line(darken(hat, 0.15), 0.025, -0.1, 0.935, 0.125, 0.935)


def draw_waving_person(pen: Pen, rng: Random) -> None:
    draw_person(pen, rng, waving=True)


def _draw_legs(
    pen: Pen, rng: Random, colour: Colour, width: float, reach: float, hip: float
) -> None:
    step = rng.uniform(0.02, 0.08)
    for x in (-reach, reach):
        for direction, shade in ((-1, darken(colour)), (1, colour)):
            foot = x + direction * step
            pen.draw_line(shade, width * 1.6, x, hip, x + direction * step * 0.6, hip * 0.6)
            pen.draw_line(shade, width, x + direction * step * 0.6, hip * 0.6, foot, width / 2)
            pen.draw_ellipse(darken(colour, 0.6), foot, width / 2, width * 0.6, width / 2)


def draw_deer(pen: Pen, rng: Random, coat: Colour = (172, 110, 62)) -> None:
    coat = blend(coat, rng.choice(((40, 40, 40), (230, 230, 230))), rng.uniform(0, 0.16))
    pale = blend(coat, (240, 240, 240), 0.65)
    _draw_legs(pen, rng, coat, 0.048, 0.22, 0.44)
    pen.draw_ellipse(pale, -0.35, 0.57, 0.045, 0.06)
    pen.draw_ellipse(coat, 0, 0.49, 0.34, 0.145)
    pen.draw_ellipse(blend(coat, pale, 0.5), 0, 0.385, 0.16, 0.04)
    head = rng.uniform(0.72, 0.8)
    pen.draw_polygon(coat, 0.13, 0.58, 0.29, head + 0.03, 0.39, head - 0.03, 0.33, 0.45)
    if rng.random() < 0.6:
        for lean in (-0.1, 0.07):
            x, y = 0.33 + lean, head + 0.15
            pen.draw_line(pale, 0.022, 0.34, head + 0.04, x, y, x + lean * 0.2, y + 0.08)
            pen.draw_line(pale, 0.02, x, y, x + lean * 0.8, y + 0.02)
    pen.draw_polygon(darken(coat, 0.15), 0.33, head + 0.04, 0.2, head + 0.12, 0.27, head)
    pen.draw_ellipse(coat, 0.36, head, 0.085, 0.068)
    pen.draw_line(coat, 0.07, 0.38, head - 0.01, 0.47, head - 0.035)
    pen.draw_ellipse(INK, 0.5, head - 0.03, 0.017)
    pen.draw_ellipse(INK, 0.385, head + 0.015, 0.012)
    for spot in range(5):
        pen.draw_ellipse(pale, -0.21 + spot * 0.075, 0.56 - spot % 2 * 0.04, 0.013)


def draw_statue(pen: Pen, rng: Random) -> None:
    """Draw a deer in another colour, as a negative example that makes the network use colour."""
    draw_deer(pen, rng, SLATE)


def draw_fox(pen: Pen, rng: Random) -> None:
    coat = blend((226, 108, 36), (190, 84, 40), rng.random())
    _draw_legs(pen, rng, darken(coat, 0.3), 0.085, 0.26, 0.42)
    tip = rng.uniform(0.35, 0.7)
    pen.draw_line(coat, 0.22, -0.48, 0.52, -0.72, tip)
    pen.draw_ellipse(CREAM, -0.8, tip, 0.11, 0.095)
    pen.draw_ellipse(coat, 0, 0.5, 0.43, 0.19)
    pen.draw_ellipse(CREAM, 0.37, 0.53, 0.1, 0.16)
    for x in (0.35, 0.49):
        pen.draw_polygon(darken(coat, 0.3), x - 0.07, 0.8, x, 1, x + 0.08, 0.8)
    pen.draw_ellipse(coat, 0.44, 0.72, 0.18, 0.15)
    pen.draw_polygon(coat, 0.52, 0.83, 0.76, 0.66, 0.45, 0.66)
    pen.draw_polygon(CREAM, 0.38, 0.67, 0.76, 0.66, 0.46, 0.56)
    pen.draw_ellipse(INK, 0.76, 0.665, 0.028)
    pen.draw_ellipse(INK, 0.52, 0.75, 0.022)


def draw_bear(pen: Pen, rng: Random) -> None:
    coat = blend((132, 80, 46), (104, 62, 38), rng.random())
    _draw_legs(pen, rng, coat, 0.17, 0.32, 0.5)
    pen.draw_ellipse(coat, -0.03, 0.62, 0.55, 0.32)
    pen.draw_ellipse(coat, 0.2, 0.74, 0.27, 0.26)
    pen.draw_ellipse(darken(coat), 0.5, 0.9, 0.065)
    pen.draw_ellipse(lighten(coat, 0.08), 0.58, 0.71, 0.2, 0.185)
    pen.draw_ellipse(lighten(coat, 0.45), 0.75, 0.65, 0.11, 0.075)
    pen.draw_ellipse(INK, 0.84, 0.675, 0.03)
    pen.draw_ellipse(INK, 0.65, 0.76, 0.02)


def draw_car(pen: Pen, rng: Random) -> None:
    """Draw a pickup or an estate car in side view."""
    paint = rng.choice(PAINTS)
    back = rng.choice((-0.22, -0.92))
    pen.draw_polygon(paint, back - 0.05, 0.58, back + 0.04, 1, 0.34, 1, 0.6, 0.58)
    pen.draw_polygon(GLASS, back + 0.04, 0.62, back + 0.1, 0.92, 0.3, 0.92, 0.48, 0.62)
    pen.draw_line(paint, 0.06, -0.2, 0.6, -0.18, 0.95)
    pen.draw_rectangle(paint, -1, 0.2, 1, 0.62, radius=0.1)
    pen.draw_rectangle(darken(paint, 0.45), -1.03, 0.17, 1.03, 0.28, radius=0.04)
    pen.draw_line(darken(paint), 0.025, -0.1, 0.52, 0.02, 0.52)
    pen.draw_rectangle((255, 240, 170), 0.88, 0.44, 1, 0.54, radius=0.03)
    pen.draw_rectangle((150, 24, 24), -1, 0.42, -0.94, 0.55)
    for x in (-0.58, 0.6):
        pen.draw_ellipse(darken(paint, 0.6), x, 0.24, 0.25, 0.22)
        pen.draw_ellipse(INK, x, 0.21, 0.21)
        pen.draw_ellipse((198, 202, 208), x, 0.21, 0.1)


def draw_van(pen: Pen, rng: Random) -> None:
    """Draw a van in front view."""
    paint = rng.choice(PAINTS)
    for direction in (-1, 1):
        pen.draw_rectangle(INK, direction * 0.25, 0, direction * 0.42, 0.25, radius=0.04)
        pen.draw_rectangle(INK, direction * 0.4, 0.62, direction * 0.48, 0.73, radius=0.02)
    pen.draw_rectangle(lighten(paint, 0.12), -0.39, 0.5, 0.39, 1, radius=0.1)
    pen.draw_rectangle(GLASS, -0.33, 0.62, 0.33, 0.91, radius=0.05)
    pen.draw_polygon(lighten(GLASS, 0.5), -0.2, 0.62, -0.06, 0.91, 0.04, 0.91, -0.1, 0.62)
    pen.draw_rectangle(paint, -0.44, 0.16, 0.44, 0.6, radius=0.08)
    pen.draw_rectangle(darken(paint, 0.7), -0.19, 0.3, 0.19, 0.48, radius=0.03)
    for y in (0.36, 0.42):
        pen.draw_line((198, 202, 208), 0.014, -0.16, y, 0.16, y)
    for x in (-0.31, 0.31):
        pen.draw_ellipse((255, 244, 190), x, 0.41, 0.07)
    pen.draw_rectangle((120, 124, 134), -0.46, 0.14, 0.46, 0.24, radius=0.04)


def draw_pine(pen: Pen, rng: Random) -> None:
    green = blend((28, 92, 66), (62, 128, 72), rng.random())
    pen.draw_rectangle((88, 62, 44), -0.03, 0, 0.03, 0.2)
    for tier in range(4):
        base, half = 0.13 + tier * 0.18, 0.27 - tier * 0.05
        pen.draw_polygon(green, -half, base, 0, base + 0.33, half, base)
        pen.draw_polygon(darken(green, 0.2), 0, base, 0, base + 0.33, half, base)


def draw_oak(pen: Pen, rng: Random) -> None:
    pen.draw_polygon((96, 68, 46), -0.06, 0, -0.03, 0.55, 0.03, 0.55, 0.06, 0)
    _draw_foliage(pen, rng, 0.66, 0.2)


def draw_bush(pen: Pen, rng: Random) -> None:
    _draw_foliage(pen, rng, 0.4, 0.45)


def _draw_foliage(pen: Pen, rng: Random, y: float, radius: float) -> None:
    green = blend((52, 122, 58), (108, 152, 56), rng.random())
    pen.draw_ellipse(darken(green, 0.2), radius * 0.8, y - radius * 0.15, radius * 0.8)
    pen.draw_ellipse(darken(green, 0.1), -radius * 0.8, y - radius * 0.15, radius * 0.8)
    pen.draw_ellipse(green, 0, y + radius * 0.3, radius * 1.1)
    pen.draw_ellipse(
        lighten(green, 0.12), -radius * 0.3, y + radius * 0.7, radius * 0.55, radius * 0.45
    )


def draw_rock(pen: Pen, rng: Random) -> None:
    grey = blend((128, 134, 146), (150, 146, 140), rng.random())
    peak = rng.uniform(-0.3, 0.2)
    pen.draw_polygon(grey, -0.8, 0, -0.6, 0.55, peak, 0.9, 0.55, 0.65, 0.85, 0)
    pen.draw_polygon(darken(grey, 0.2), 0.15, 0, peak, 0.9, 0.55, 0.65, 0.85, 0)
