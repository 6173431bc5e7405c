"""Lessons on the audio and LiDAR front ends, with generated data."""

from inspector.demo.audio_examples import create_audio_case
from inspector.demo.lessons.step import LessonStep
from inspector.demo.lidar_examples import create_lidar_case


def build_audio_lesson() -> list[LessonStep]:
    healthy_case, faulty_case = create_audio_case(), create_audio_case("mel-range")
    return [
        LessonStep(
            "A keyword spotter takes features, not samples: here the log-mel spectrum of "
            "generated whistles, the board's beside the reference's.",
            healthy_case,
            tab_id="audio",
        ),
        LessonStep(
            "This board's features look much the same, but the bands are shifted. Its network is "
            "correct, yet it now scores this whistle as silence.",
            faulty_case,
            tab_id="audio",
        ),
        LessonStep(
            "As with a camera, the known faults are replayed until one gives the board's bytes.",
            faulty_case,
            tab_id="audio",
            focus="verdict",
        ),
    ]


def build_lidar_lesson() -> list[LessonStep]:
    healthy_case, faulty_case = create_lidar_case(), create_lidar_case("scatter")
    return [
        LessonStep(
            "A generated street, from above. Points are sorted into pillars, and the pillars' "
            "features are scattered onto a canvas. Both have fixed capacities, so some are "
            "dropped.",
            healthy_case,
            tab_id="lidar",
        ),
        LessonStep(
            "Each stage is compared like a layer, on the board's own input to it.",
            healthy_case,
            tab_id="layers",
            shows_all_layers=True,
        ),
        LessonStep(
            "This board has one faulty stage. The others stay exact, so only that stage is "
            "reported.",
            faulty_case,
            tab_id="layers",
            focus="verdict",
        ),
        LessonStep(
            "From above, the cause is plain: rows and columns are swapped.",
            faulty_case,
            tab_id="lidar",
        ),
    ]
