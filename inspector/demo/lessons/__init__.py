"""The lessons. Each is a function that computes its steps from bundled or generated data."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inspector.demo.lessons.step import LessonStep


@dataclass(frozen=True)
class Lesson:
    """A lesson. `builder_name` is a "module.function" of this package, imported on first use."""

    name: str
    title: str
    builder_name: str

    def build_steps(self) -> "list[LessonStep]":
        module, function = self.builder_name.split(".")
        steps: list[LessonStep] = getattr(import_module(f"{__name__}.{module}"), function)()
        return steps


LESSONS = {
    lesson.name: lesson
    for lesson in (
        Lesson("bytes", "From bytes to a box", "decoding.build_bytes_lesson"),
        Lesson("threshold", "Why the threshold is quantized", "decoding.build_threshold_lesson"),
        Lesson("nms", "NMS, step by step", "decoding.build_nms_lesson"),
        Lesson(
            "agnostic",
            "Agnostic NMS swallows the person beside the car",
            "decoding.build_agnostic_lesson",
        ),
        Lesson("flood", "A flood of candidates", "decoding.build_flood_lesson"),
        Lesson("anchors", "Wrong anchors", "anchors.build_anchors_lesson"),
        Lesson("colours", "Swapped colours", "faults.build_colours_lesson"),
        Lesson("rounding", "Rounding against a real layer bug", "faults.build_rounding_lesson"),
        Lesson("live", "A live board", "faults.build_live_lesson"),
        Lesson("interrupt", "An interrupt corrupts a tensor", "interrupt.build_interrupt_lesson"),
        Lesson("audio", "A keyword spotter's front end", "front_ends.build_audio_lesson"),
        Lesson("lidar", "LiDAR: points, pillars and a canvas", "front_ends.build_lidar_lesson"),
    )
}
