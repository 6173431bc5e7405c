"""Record the boards of the live and interrupt lessons in QEMU, for machines that have none."""

from inspector.cli import main
from inspector.core.files import write_bytes
from inspector.demo.examples import load_teaching_case
from inspector.demo.lessons.faults import FAULTY_LAYER_INDEX, LIVE_SCENE, get_live_recording_path
from inspector.demo.lessons.interrupt import (
    INTERRUPT_SCENE,
    capture_faulty_interrupt,
    get_interrupt_recording_path,
)

capture = capture_faulty_interrupt(load_teaching_case(INTERRUPT_SCENE))
write_bytes(get_interrupt_recording_path(), capture.content)

model, image = (str(item.path) for item in load_teaching_case(LIVE_SCENE).inputs.files)
get_live_recording_path().unlink(missing_ok=True)
board = ["emulator", "--model", model, "--image", image, "--corrupt-layer", str(FAULTY_LAYER_INDEX)]
main(["monitor", *board, "--find-layer", "--record", str(get_live_recording_path())])
