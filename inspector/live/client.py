"""The client of probe.c's request protocol. A request is retransmitted until it is answered."""

import random
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

import numpy as np

from inspector.captures.probe.assembler import ProbeFrame
from inspector.captures.probe.protocol import FrameContent, encode_line
from inspector.captures.probe.stream import BoardStarted, ProbeReply, StreamCounters
from inspector.compare.checksums import NondeterministicOutputError
from inspector.compare.layers import LAYER_HOOK_ADVICE
from inspector.core.errors import InspectorError, LinkError
from inspector.core.progress import Progress, ignore_progress
from inspector.target.faults import explain_fault

RESPONSE_TIMEOUT_S = 30.0
"""The longest time without a probe line, which must exceed one inference."""


_BYTES_PER_LINE = 384
_MAX_ATTEMPTS = 8
_RETRY_INTERVAL_S = 0.25
_MAX_RETRY_INTERVAL_S = 4.0
_MAX_UNANSWERED_FRAMES = 3
_DATA_LOSS_MESSAGE = (
    "Too much data from the board is lost; lower the baud rate, or check the wiring."
)


class ProbeClient:
    """Sends requests from one thread. The parser thread delivers responses with `put_event`."""

    def __init__(
        self,
        send: Callable[[bytes], None],
        counters: StreamCounters,
        baud: int | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        self.counters = counters
        self.input_bytes = 0
        self._send, self._baud, self._progress = send, baud, progress
        self._events: SimpleQueue[ProbeFrame | ProbeReply | BoardStarted] = SimpleQueue()
        self._response_frame: ProbeFrame | None = None
        self._progress_state = 0, 1, "Waiting for the board"
        self._is_paused = False
        self._input_crc: int | None = None
        # The board ignores a repeat of its last run request, even from an earlier connection.
        self._request_id = random.SystemRandom().randrange(1, 1 << 30)

    def put_event(self, event: ProbeFrame | ProbeReply | BoardStarted) -> None:
        self._events.put(event)

    def report_progress(self, done: int, total: int, description: str) -> None:
        """Report progress. The report is repeated during each wait, which makes it cancellable."""
        self._progress_state = done, total, description
        self._progress(*self._progress_state)

    @contextmanager
    def pause_capture(self) -> Iterator[None]:
        """Pause the board's capture, so that every run starts from the same input."""
        try:
            self.input_bytes = self._send_request("h").input_bytes
            self._is_paused = True
            yield
            self._send_request("g")
        except BaseException:
            with suppress(InspectorError):
                self._send(encode_line(self._request_id + 1, 0, "g"))
            raise
        finally:
            self._is_paused = False

    def write_input(self, content: bytes) -> None:
        """Overwrite the board's input buffer with `content`."""
        if len(content) != self.input_bytes:
            raise LinkError(
                f"The board's input has {self.input_bytes:,} bytes and the model's "
                f"{len(content):,}; open the model that the board runs."
            )
        for offset in range(0, len(content), _BYTES_PER_LINE):
            self.report_progress(offset, len(content), "Sending the test image")
            self._send_request(
                "w", offset, b64encode(content[offset : offset + _BYTES_PER_LINE]).decode()
            )

    def request_run(
        self,
        parts: FrameContent,
        key: str = "-",
        offset: int = 0,
        length: int = 0,
        block_bytes: int = 0,
    ) -> ProbeFrame:
        """Rerun the inference on the same input. The frame may have missing ranges.

        For the tensor `key`, it holds `length` bytes from `offset` and one checksum per
        `block_bytes`.
        """
        for _ in range(_MAX_ATTEMPTS):
            request = self._send_request(
                "r", int(parts), key, offset, length, block_bytes
            ).request_id
            self._send_request(
                "h"
            )  # answered between frames, so this works even if the end marker is lost
            if self._response_frame and self._response_frame.request_id == request:
                return self._response_frame
        raise LinkError(_DATA_LOSS_MESSAGE)

    def fetch_checksums(self) -> ProbeFrame:
        """Return a frame of layer checksums, from the attempt that lost the fewest."""
        frames = [self.request_run(FrameContent.CHECKSUMS)]
        while frames[-1].losses and len(frames) < _MAX_ATTEMPTS // 2:
            frames.append(self.request_run(FrameContent.CHECKSUMS))
        best = max(frames, key=lambda frame: ("input" in frame.checksums, len(frame.checksums)))
        self._input_crc = best.checksums.get("input")
        return best

    def fetch_block_checksums(self, key: str, crc: int, block_bytes: int) -> Mapping[int, int]:
        """Return the block checksums that arrive for tensor `key` with CRC `crc`, by offset."""
        frame = self._rerun_layer(key, crc, block_bytes=block_bytes)
        return frame.block_checksums.get(key, {}) if key in frame.checksums else {}

    def _rerun_layer(
        self, key: str, crc: int, offset: int = 0, length: int = 0, block_bytes: int = 0
    ) -> ProbeFrame:
        frame = self.request_run(FrameContent.NOTHING, key, offset, length, block_bytes)
        if frame.checksums.get("input", self._input_crc) != self._input_crc:
            raise LinkError(
                "The board's input changed between two runs; give probe_listen() a buffer outside "
                "the arena, and fill it only when probe_next() says PROBE_CAPTURE."
            )
        if frame.checksums.get(key, crc) != crc:
            raise NondeterministicOutputError
        return frame

    def fetch_bytes(self, key: str, crc: int, start: int, end: int) -> bytes:
        """Return bytes `start` to `end` of tensor `key`, whose CRC is `crc`, retrying losses."""
        content, missing = np.zeros(end - start, np.uint8), np.ones(end - start, np.bool_)
        failure_count = 0
        while missing.any():
            missing_offsets = np.flatnonzero(missing)
            first, last = start + int(missing_offsets[0]), start + int(missing_offsets[-1])
            frame = self._rerun_layer(key, crc, first, last + 1 - first)
            if key not in frame.checksums and not frame.losses:
                raise LinkError(
                    f"The board's reply arrived intact but does not contain {key}. "
                    f"{LAYER_HOOK_ADVICE}"
                )
            if (tensor := frame.tensors.get(key)) and key in frame.checksums:
                valid = (
                    np.ones(tensor.spec.size, np.bool_) if tensor.valid is None else tensor.valid
                )
                received_mask = np.repeat(valid, tensor.spec.dtype.itemsize)[start:end]
                if len(received_mask) < len(content):
                    raise LinkError(
                        f"The board's {key} is {tensor.spec.describe()}, smaller than the "
                        "model's; open the model that the board runs."
                    )
                np.copyto(
                    content,
                    np.frombuffer(tensor.to_bytes(), np.uint8)[start:end],
                    where=received_mask,
                )
                missing &= ~received_mask
            failure_count = failure_count + 1 if missing.sum() == len(missing_offsets) else 0
            if failure_count == _MAX_ATTEMPTS:
                raise LinkError(_DATA_LOSS_MESSAGE)
        return content.tobytes()

    def _send_request(self, kind: str, *fields: int | str) -> ProbeReply:
        self._request_id += 1
        line = encode_line(self._request_id, 0, kind, *fields)
        interval = _RETRY_INTERVAL_S + (20 * len(line) / self._baud if self._baud else 0)
        request_time = activity_time = time.monotonic()
        line_count, frame_count, retry_time = self.counters.probe_lines, 0, request_time
        while True:
            self._progress(*self._progress_state)
            now = time.monotonic()
            if self.counters.probe_lines != line_count:
                line_count, activity_time = self.counters.probe_lines, now
            if (
                now - (request_time if frame_count > _MAX_UNANSWERED_FRAMES else activity_time)
                > RESPONSE_TIMEOUT_S
            ):
                raise LinkError(
                    f"The board does not answer (timeout={RESPONSE_TIMEOUT_S:g} s); check that "
                    "its firmware passes every received byte to probe_receive(), and calls "
                    "probe_next() between frames."
                )
            if now >= retry_time:
                self._send(line)
                retry_time = now + interval
                # A board that is busy with an inference later answers every copy that it buffered.
                interval = max(interval, min(2 * interval, _MAX_RETRY_INTERVAL_S))
            try:
                event = self._events.get(timeout=0.05)
            except Empty:
                continue
            if isinstance(event, ProbeReply) and event.request_id == self._request_id:
                if event.status:
                    raise LinkError(
                        f"The board refused a request with status {event.status}; check the size "
                        "that its firmware gives to probe_listen()."
                    )
                return event
            frame_count += isinstance(event, ProbeFrame)
            self._handle_event(event)

    def _handle_event(self, event: ProbeFrame | ProbeReply | BoardStarted) -> None:
        if isinstance(event, BoardStarted) and self._is_paused:
            raise LinkError("The board was reset during the request; try again.")
        if isinstance(event, ProbeFrame):
            if event.fault_registers:
                raise LinkError(explain_fault(event.fault_registers))
            if event.request_id:
                self._response_frame = event
