"""A live session. Separate threads record, parse and check, so that none blocks another."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, Queue
from threading import Lock, Thread

from inspector.captures.probe.assembler import ProbeFrame
from inspector.captures.probe.protocol import LINE
from inspector.captures.probe.stream import BoardStarted, ProbeEvent, ProbeReply
from inspector.case.case import Case
from inspector.case.simulation import compute_frame_input
from inspector.compare.checksums import ChecksumResult
from inspector.compare.identity import describe_firmware_mismatch
from inspector.core.errors import InspectorError, LinkError
from inspector.core.frame import Frame, Source, SourceImage
from inspector.core.internal_errors import report_internal_error
from inspector.core.notes import NoteKind
from inspector.core.progress import Progress, ignore_progress
from inspector.link.base import Link
from inspector.link.connection import Connection
from inspector.live.annotation import LogAnnotator
from inspector.live.ansi import to_plain_text
from inspector.live.checks import FrameCheck
from inspector.live.client import ProbeClient
from inspector.live.layer_search import find_faulty_layer
from inspector.live.lines import LogLine, create_annotation
from inspector.live.stream import LiveStream, is_search_response
from inspector.live.timeline import FrameTimeline

TAIL_BYTES = 1 << 16
_IDLE_TIMEOUT_S = 0.3
_MIN_GARBLED_LENGTH = 16


def _is_garbled(line: str) -> bool:
    """Whether over a third of `line` is invalid UTF-8 or control characters."""
    return len(line) >= _MIN_GARBLED_LENGTH and 3 * to_plain_text(line).count("\ufffd") > len(line)


class LiveSession:
    """Receives up to `max_frame_count` frames. `on_lines` and `on_check` run on its threads.

    `tail` holds the stream offset and the content of the most recent bytes.
    """

    def __init__(
        self,
        link: Link,
        case: Case,
        on_lines: Callable[[list[LogLine]], None],
        on_check: Callable[[int, FrameCheck], None],
        max_frame_count: float = math.inf,
    ) -> None:
        self.timeline = FrameTimeline(case)
        self.frames, self.statuses = self.timeline.frames, self.timeline.statuses
        self.tail = 0, b""
        self._stream = LiveStream(link, case.inputs)
        self.parser = self._stream.parser
        self.annotator = LogAnnotator()
        self.connection = Connection(
            link, self._enqueue, self._enqueue, lambda: self._enqueue(None)
        )
        self.accepts_requests: bool | None = None
        """Whether the board accepts requests; None until a frame shows it."""
        self.joined_mid_frame = False
        """Whether the first frame was already in transmission when a live link was opened."""
        self.ended_mid_line = False
        self.garbled_line_count = 0
        self._on_lines, self._on_check, self._remaining_frame_count = (
            on_lines,
            on_check,
            max_frame_count,
        )
        # Only a serial port drops bytes when it is not read, and its chunks are small.
        self._chunks: Queue[tuple[float, bytes | str | None]] = Queue(1 << 16 if link.baud else 16)
        self._next_frame_line_number = 1
        self._firmware_id: str | None = None
        self._reported_warnings: set[str] = set()
        self._client: ProbeClient | None = None
        self._request_lock = Lock()
        self._is_stopped = self._is_aborted = False
        self._threads = [
            Thread(target=target, daemon=True) for target in (self._run_parser, self._run_checker)
        ]
        self._match_firmware()

    def start(self, recording_path: Path | None = None) -> None:
        self.connection.start(recording_path)
        recorder = self.connection.recorder
        self.frames.recording = recorder.path if recorder else self.connection.link.source_path
        for thread in self._threads:
            thread.start()
        if self._is_stopped:  # from another thread, while the link was opening
            self.stop(abort=True)

    @property
    def is_finished(self) -> bool:
        """Whether the link has ended or the limit is reached, and every frame is checked."""
        return not self._threads[1].is_alive()

    def wait(self, timeout_s: float | None = None) -> bool:
        self._threads[1].join(timeout_s)
        return self.is_finished

    def stop(self, *, abort: bool = False) -> None:
        """Close the link. Frames still unchecked are checked first, unless `abort` is set."""
        self._is_stopped = True
        self._is_aborted |= abort
        self.connection.stop()
        for thread in self._threads:
            if thread.is_alive():
                thread.join()

    @property
    def case(self) -> Case:
        return self.timeline.checker.case

    def get_box_line(self) -> str | None:
        return self._stream.text_reader.box_line

    def set_case(self, case: Case) -> None:
        self.timeline.set_case(case)
        with suppress(InspectorError):  # each frame's check reports the error
            self._stream.text_reader.set_inputs(case.inputs)
        self._match_firmware()

    def find_faulty_layer(
        self, test_source: Source | None = None, progress: Progress = ignore_progress
    ) -> ChecksumResult:
        """Search on `test_source` or the board's input, and append the result as a frame."""
        case, connection = self.case, self.connection
        graph, rounding = case.inputs.require_model(), case.pipeline.network.rounding
        if not connection.link.is_writable:
            raise LinkError(
                f"A layer search sends requests, and {connection.link.name} is read-only; connect "
                "by serial port or TCP."
            )
        if self.accepts_requests is False:
            raise LinkError(
                "The firmware accepts no requests (input_bytes=0); add the probe library and "
                "call probe_listen() with the input buffer, or send the input and the checksums "
                "with every frame."
            )
        test_input = compute_frame_input(graph, Frame(source=test_source), case.pipeline)
        with self._request_lock:
            client = ProbeClient(
                connection.send, self.parser.counters, connection.link.baud, progress
            )
            self._client = client
            try:
                known_inputs = self.timeline.checker.list_recent_inputs()
                result = find_faulty_layer(
                    graph,
                    client,
                    rounding,
                    test_input,
                    known_inputs,
                    case.inputs.board_input_mapping,
                )
            finally:
                self._client = None
        frame = replace(
            result.frame,
            name="",
            source=test_source if isinstance(test_source, SourceImage) else None,
        )
        index = self.timeline.add_frame(frame, self._next_frame_line_number, result)
        return replace(result, frame=frame, frame_index=index)

    def _enqueue(self, item: bytes | str | None) -> None:
        """Queue the board's bytes, a status message from the link, or None at its end."""
        self._chunks.put((self.connection.link.get_timestamp(), item))

    def _run_parser(self) -> None:
        try:
            while self._parse_next():
                pass
        except Exception as error:
            self._report_thread_error("parsing", error)
            while self._chunks.get()[1] is not None:
                pass
        finally:
            self.timeline.close()

    def _report_thread_error(self, task_name: str, error: Exception) -> None:
        self.connection.error_message = message = report_internal_error(error)
        self._on_lines(
            [create_annotation(f"{message} The {task_name} has stopped; recording continues.")]
        )

    def _parse_next(self) -> bool:
        try:
            timestamp, data = self._chunks.get(timeout=_IDLE_TIMEOUT_S)
        except Empty:
            self._handle_events(time.time(), self._stream.flush_idle())
            self._on_lines(self.annotator.flush())
            return True
        if isinstance(data, str):
            self._on_lines([LogLine(timestamp, data, True)])
        elif data is None:
            last_line = self.tail[1].rpartition(b"\n")[2].rpartition(b"\r")[2]
            is_truncated = last_line.startswith(b"@P") and not LINE.search(last_line)
            self.ended_mid_line = is_truncated and self._remaining_frame_count > 0
            self._handle_events(timestamp, self._stream.finish())
            self._on_lines(self.annotator.flush())
        elif self._remaining_frame_count > 0:
            offset, previous_tail = self.tail
            tail = (previous_tail + data)[-TAIL_BYTES:]
            self._handle_events(timestamp, self._stream.feed(data))
            self.tail = offset + len(previous_tail) + len(data) - len(tail), tail
        return data is not None

    def _handle_events(self, timestamp: float, events: list[ProbeEvent]) -> None:
        lines: list[LogLine] = []
        for event in events:
            if self._remaining_frame_count <= 0:
                break
            if isinstance(event, str):
                lines += self.annotator.annotate_line(timestamp, event)
                # A boot ROM may print at another baud rate before the firmware starts.
                if _is_garbled(event) and (self.frames or not self.connection.link.is_writable):
                    self.garbled_line_count += 1
                continue
            if (client := self._client) and isinstance(
                event, ProbeFrame | ProbeReply | BoardStarted
            ):
                client.put_event(event)
            if isinstance(event, BoardStarted):
                lines.append(
                    create_annotation(f"The board has started {event.firmware_id or ''}".strip())
                )
            if isinstance(event, BoardStarted | Frame) and event.firmware_id:
                self._set_firmware_id(event.firmware_id)
            if isinstance(event, Frame):
                # The text that preceded a frame is shown before that frame's check.
                self._on_lines(lines)
                lines = []
                self._handle_frame(event)
        self._on_lines(lines)

    def _handle_frame(self, frame: Frame) -> None:
        first_line_number = self._next_frame_line_number
        self._next_frame_line_number = self.annotator.line_count + 1
        if not isinstance(frame, ProbeFrame):
            first_line_number = self._stream.text_reader.first_line_numbers.popleft()
        is_start_missing = isinstance(frame, ProbeFrame) and frame.is_start_missing
        if not is_start_missing and not frame.fault_registers:
            self.accepts_requests = isinstance(frame, ProbeFrame) and bool(frame.input_bytes)
        if is_search_response(frame):
            return
        for note in frame.notes:
            if note.kind is NoteKind.INFERRED_BOX_FORMAT:
                self._warn_once(note.message)
        # A frame already in transmission at connection is kept, but not counted.
        is_partial = is_start_missing or (not isinstance(frame, ProbeFrame) and frame.losses)
        if is_partial and not self.frames:
            self.joined_mid_frame = self.connection.link.is_writable
        self._remaining_frame_count -= bool(self.frames) or not is_partial
        self.timeline.add_frame(frame, first_line_number)
        if self._remaining_frame_count <= 0:
            self.timeline.close()

    def _set_firmware_id(self, firmware_id: str) -> None:
        if firmware_id != self._firmware_id:
            self._firmware_id = firmware_id
            self._match_firmware()

    def _match_firmware(self) -> None:
        case, self.annotator.elf = self.case, None
        with suppress(InspectorError):  # a damaged ELF is reported with the next frame
            if warning := describe_firmware_mismatch(self._firmware_id, case.inputs.elf):
                self._warn_once(warning)
            else:
                self.annotator.elf = case.inputs.elf

    def _warn_once(self, warning: str) -> None:
        if warning not in self._reported_warnings:
            self._reported_warnings.add(warning)
            self._on_lines([create_annotation(warning)])

    def _run_checker(self) -> None:
        try:
            for index, check, is_first_check in self.timeline.iter_checks():
                if self._is_aborted:
                    return
                for warning in check.warnings:
                    self._warn_once(warning)
                if is_first_check:
                    self._on_check(index, check)
        except Exception as error:
            self._report_thread_error("checking", error)
