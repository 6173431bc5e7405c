from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.cli import options
from inspector.cli.exceptions import interrupt_on_sigterm
from inspector.cli.output import get_exit_status, print_json, print_lines, show_progress_bar
from inspector.cli.output_paths import OUTPUT_FILE, check_outputs
from inspector.core.errors import InspectorError
from inspector.core.text_table import format_table
from inspector.core.verdict import Verdict

if TYPE_CHECKING:
    from inspector.compare.checksums import ChecksumResult
    from inspector.live.checks import FrameCheck
    from inspector.live.lines import LogLine
    from inspector.live.session import LiveSession


@click.command("monitor")
@click.argument("source", required=False)
@click.option("--record", type=OUTPUT_FILE, help="Record here, not in the recordings directory.")
@click.option("--frames", type=click.IntRange(min=1), help="Stop after this many frames.")
@click.option("--elf", type=options.FILE, help="The firmware, for faults and code addresses.")
@click.option("--baud", default=115200, show_default=True, help="The rate of a port or a replay.")
@click.option("--dtr/--no-dtr", default=True, show_default=True)
@click.option("--rts/--no-rts", default=False, show_default=True)
@click.option("--redial", is_flag=True, help="Reconnect after the TCP server closes.")
@click.option(
    "--speed", type=float, default=1.0, show_default=True, help="The speed factor of a replay."
)
@click.option("--timestamps", is_flag=True, help="Print each line's time of arrival.")
@click.option("--stop-at-mismatch", is_flag=True, help="Stop at the first frame that is wrong.")
@click.option("--find-layer", is_flag=True, help="Find the faulty layer, on --image if given.")
@click.option("--corrupt-layer", type=int, help="Corrupt this layer of the emulated board.")
@options.model_option
@options.image_option
@options.add_setting_options
@options.json_option
def command(
    source: str | None,
    record: Path | None,
    frames: int | None,
    timestamps: bool,
    stop_at_mismatch: bool,
    find_layer: bool,
    corrupt_layer: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Show and record a board's log, and check its frames as they arrive.

    \b
    SOURCE is one of these; without it, the serial ports are listed.
      COM3, /dev/ttyACM0  a serial port
      tcp:HOST:PORT       semihosting or RTT from OpenOCD or pyOCD
      emulator            --model on the emulated Cortex-M55, with --image as input
      qemu:FILE.elf       your own firmware on QEMU's mps3-an547
      FILE, follow:FILE   a log, until it stops growing or indefinitely
      replay:FILE         a recording, at its original times or the rate of --baud
      -                   standard input
    """
    if source is None:
        return _list_ports(as_json)
    from inspector.link.base import LinkSettings
    from inspector.live.session import LiveSession
    from inspector.live.sources import prepare_source

    settings = LinkSettings(
        *(flags.pop(name) for name in ("baud", "dtr", "rts", "redial", "speed"))
    )
    link, case = prepare_source(
        source, options.open_case_from_flags(**flags), settings, corrupt_layer
    )
    check_outputs(case.inputs.files, [Path("/dev/stdin")] if source == "-" else [])
    printer = _MonitorPrinter(as_json, timestamps, stop_at_mismatch)
    max_frame_count = frames if frames and not find_layer else float("inf")
    session = LiveSession(link, case, printer.add_lines, printer.add_frame, max_frame_count)
    search_result, interrupted = None, False
    with interrupt_on_sigterm():
        try:
            session.start(record)
            if find_layer:
                search_result = _search_faulty_layer(session)
            while not (find_layer or printer.is_stopped or session.wait(0.05)):
                pass
        except KeyboardInterrupt:
            interrupted = True
        finally:
            printer.is_stopped |= find_layer
            session.stop(abort=interrupted or printer.is_stopped)
    raise SystemExit(printer.print_summary(session, search_result, frames, find_layer))


def _list_ports(as_json: bool) -> None:
    from inspector.link.serial_port import list_serial_ports

    ports = list_serial_ports()
    if as_json:
        print_json({"ports": [{"device": p.device, "description": p.description} for p in ports]})
    else:
        lines = format_table((port.device, port.description) for port in ports)
        print_lines(lines or ["There is no serial port; plug the board in, or see --help."])


def _search_faulty_layer(session: "LiveSession") -> "ChecksumResult":
    source_files = session.case.inputs.get_files("source")
    with show_progress_bar("Searching") as progress:
        return session.find_faulty_layer(
            source_files[0].read_source() if source_files else None, progress
        )


class _MonitorPrinter:
    """Prints text as it arrives, or collects it into one JSON object for the end."""

    def __init__(self, as_json: bool, timestamps: bool, stop_at_mismatch: bool) -> None:
        from inspector.live.frame_counts import FrameStatusCounter

        self.is_stopped = False
        self._as_json, self._timestamps = as_json, timestamps
        self._stop_at_mismatch = stop_at_mismatch
        self._frames: list[dict[str, Any]] = []
        self._messages: list[str] = []
        self._frame_counter = FrameStatusCounter()

    def _print_lines(self, lines: list[str]) -> None:
        try:
            print_lines(lines)
        except OSError:  # the reader closed the pipe, as `head` does
            self.is_stopped = True

    def add_lines(self, lines: "list[LogLine]") -> None:
        from inspector.live.ansi import to_plain_text

        if self._as_json:
            self._messages += [line.text for line in lines if line.is_annotation]
        elif lines:
            clocks = (f"{line.time_text} " if self._timestamps else "" for line in lines)
            texts = (f"{'-- ' * line.is_annotation}{to_plain_text(line.text)}" for line in lines)
            self._print_lines(["\n".join(map(str.__add__, clocks, texts))])

    def add_frame(self, index: int, check: "FrameCheck") -> None:
        from inspector.report.results import serialize_frame

        if self.is_stopped:
            return
        self._frame_counter.add_check(index, check)
        if self._as_json:
            result = {"check": check.status, "message": check.message, "layer": check.layer}
            self._frames.append(serialize_frame(check.analysis) | result)
        else:
            name = check.analysis.frame.name
            self._print_lines([f"-- Frame {name}, {check.status}: {check.message}"])
        if check.status in ("mismatch", "crashed"):
            self.is_stopped |= self._stop_at_mismatch

    def print_summary(
        self,
        session: "LiveSession",
        search_result: "ChecksumResult | None",
        expected_count: int | None,
        is_search: bool,
    ) -> int:
        """Print the summary, and return the exit status."""
        counters, recorder = session.parser.counters, session.connection.recorder
        summary = self._frame_counter.get_result(session, expected_count, search_result)
        if is_search and not search_result and summary.verdict is not Verdict.FAULTY:
            summary = replace(
                summary, verdict=Verdict.UNDECIDED, reasons=("The search was interrupted.",)
            )
        result: dict[str, Any] = {"frames": self._frames, "messages": self._messages}
        result |= asdict(counters) | {"recording": recorder and str(recorder.path)}
        result |= asdict(summary)
        lines = [
            *(f"-- {line}" for line in (summary.summary, *summary.reasons)),
            f"-- Bytes: {counters.bytes:,}. Lines lost: {counters.lost:,}, "
            f"damaged: {counters.damaged:,}.",
            *([f"-- Recorded in {recorder.path}"] if recorder else []),
        ]
        if search_result:
            result["search"] = {
                "verdict": search_result.verdict,
                "message": search_result.message,
                "layer": search_result.layer,
                "received": search_result.received_bytes,
            }
            lines.append(search_result.summary)
        if session.connection.error_message and summary.verdict is not Verdict.FAULTY:
            raise InspectorError(session.connection.error_message)
        if self._as_json:
            print_json(result)
        else:
            self._print_lines(lines)
        return get_exit_status(summary.verdict)
