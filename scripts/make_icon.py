"""Draw assets/icon.png: a box with a label, over a grid of anchors."""

from PIL import Image, ImageDraw

from inspector.core.files import get_resource_path

icon = Image.new("RGBA", (1024, 1024))
draw = ImageDraw.Draw(icon)
draw.rounded_rectangle((32, 32, 992, 992), 200, "#24272C")
for x in range(192, 900, 160):
    for y in range(192, 900, 160):
        draw.ellipse((x - 18, y - 18, x + 18, y + 18), "#6B717A")
draw.rectangle((400, 420, 860, 860), outline="#56B4E9", width=44)
draw.rectangle((180, 200, 680, 720), outline="#E69F00", width=64)
draw.rectangle((180, 200, 480, 340), "#E69F00")
icon.resize((128, 128), Image.Resampling.LANCZOS).save(get_resource_path("assets") / "icon.png")
