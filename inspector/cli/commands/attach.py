from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.exceptions import interrupt_on_sigterm
from inspector.cli.output import get_exit_status, print_json, print_lines, show_progress_bar
from inspector.cli.output_paths import OUTPUT_FILE
from inspector.core.errors import InspectorError, LinkError


@click.command("attach")
@click.argument("server", metavar="HOST:PORT")
@click.option("--elf", type=options.FILE, help="The firmware that is running.")
@options.model_option
@options.image_option
@click.option("--inject", type=options.FILE, help="Write this image to the input tensor first.")
@click.option("--out", type=OUTPUT_FILE, help="Save the captured tensors as an .npz.")
@click.option("--png", type=OUTPUT_FILE, help="Save the input as an image, with its boxes.")
@click.option("--find-writer", is_flag=True, help="Find the code that overwrote a tensor.")
@click.option("--all-layers", is_flag=True, help="Do not stop at the first faulty layer.")
@click.option("--no-weights", is_flag=True, help="Do not compare the weights in memory.")
@click.option("--runtime", help="tflm, m55 or generic. By default it is detected.")
@click.option("--function", metavar="SYMBOL", help="Any runtime: the function of one inference.")
@click.option("--input", "input_location", metavar="SYMBOL", help="Any runtime: the input tensor.")
@click.option(
    "--output",
    "output_locations",
    metavar="SYMBOL",
    multiple=True,
    help="Any runtime: each output.",
)
@click.option("--arena", metavar="ADDRESS:SIZE", help="Where to search for the runtime's tables.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=30.0,
    help="Seconds to wait for an inference; 30 by default.",
)
@click.option(
    "--leave",
    type=click.Choice(["running", "halted"]),
    help="The core's state afterwards; by default, as it was found.",
)
@click.option(
    "--faulty-interrupt", is_flag=True, help="Emulator: an interrupt handler overwrites a tensor."
)
@click.option("--corrupt-layer", type=int, help="Emulator: corrupt this layer's weights.")
@options.rounding_option
@options.add_setting_options
@options.json_option
def command(
    server: str,
    image: Path | None,
    inject: Path | None,
    out: Path | None,
    png: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Capture one inference from unmodified firmware through a GDB server, and diagnose it.

    HOST:PORT is the server, or "emulator" for the emulated board. The firmware is halted after each
    layer, so a watchdog may expire, and a camera's DMA continues meanwhile.
    """
    from inspector import AttachOptions, attach_debugger, decode_frame
    from inspector.case.debugger_record import create_capture_file
    from inspector.core.files import get_resource_path, write_bytes
    from inspector.debugger.emulator import DEFAULT_BOOT
    from inspector.debugger.layout import parse_arena_range
    from inspector.live.sources import EMULATOR
    from inspector.report.image import render_boxes_png

    if image and inject:
        raise InspectorError("--inject names the image; leave out --image.")
    boot = replace(
        DEFAULT_BOOT,
        faulty_interrupt=flags.pop("faulty_interrupt"),
        corrupt_layer=flags.pop("corrupt_layer"),
    )
    if server != EMULATOR and boot != DEFAULT_BOOT:
        raise InspectorError(
            f"--faulty-interrupt and --corrupt-layer apply to `attach {EMULATOR}`; leave them out."
        )
    arena = flags.pop("arena")
    attach_options = AttachOptions(
        arena=parse_arena_range(arena) if arena else None,
        inject=inject is not None,
        check_weights=not flags.pop("no_weights"),
        all_layers=flags.pop("all_layers") or out is not None,
        final_state=flags.pop("leave"),
        runtime=flags.pop("runtime"),
        function=flags.pop("function"),
        input_location=flags.pop("input_location"),
        output_locations=flags.pop("output_locations"),
        find_writer=flags.pop("find_writer"),
        timeout=flags.pop("timeout"),
    )
    if server == EMULATOR and not flags["models"]:
        directory = get_resource_path("assets") / "teaching"
        flags["models"] = [directory / "trailcam.tflite"]
        image = image or directory / "scenes" / "person-by-car.jpg"
    case = options.open_case_from_flags(image=inject or image, **flags)
    with interrupt_on_sigterm(), show_progress_bar("Capturing") as progress:
        result = attach_debugger(server, case, attach_options, progress=progress, boot=boot)
    if out:
        tensors = result.case.inputs.get_frame(0).tensors
        arrays = {key: tensor.values for key, tensor in tensors.items()}
        write_bytes(out, create_capture_file(out.name, arrays, result.record).content)
    if result.error_message and not result.diagnosis.findings:
        saved = f" The tensors read so far are in {out}." if out else ""
        raise LinkError(f"{result.error_message}{saved}")
    if png:
        write_bytes(png, render_boxes_png(decode_frame(result.case)))
    if as_json:
        print_json(result.to_json() | {"frame": 1, "frame_count": 1})
    else:
        print_lines(result.diagnosis.format_text().splitlines())
    raise SystemExit(get_exit_status(result.diagnosis.verdict))
