"""Parses the bytes of a link into text lines, probe events and frames."""

import codecs
from dataclasses import replace

from inspector.captures.boxes.unparsed import find_unparsed_text
from inspector.captures.probe.assembler import ProbeFrame
from inspector.captures.probe.reader import merge_reruns
from inspector.captures.probe.stream import ProbeEvent, ProbeParser
from inspector.captures.text.terminal import detect_wide_encoding
from inspector.case.inputs import CaseInputs
from inspector.core.frame import Frame, UnparsedLines
from inspector.link.base import Link
from inspector.live.text_frames import TextFrameReader

_MIN_ENCODING_SAMPLE_BYTES = 64


def is_search_response(event: ProbeEvent) -> bool:
    """Return whether `event` is a frame that a layer search requested."""
    return isinstance(event, ProbeFrame) and bool(event.request_id) and not event.fault_registers


class LiveStream:
    """Yields the probe's frames, or the frames printed as text until the probe sends one.

    A read-only link, such as a replay, may carry the responses to a search. They are merged into
    one ordinary frame, as they are when the recording is opened.
    """

    def __init__(self, link: Link, inputs: CaseInputs) -> None:
        self.parser = ProbeParser(options=inputs.capture_options)
        self.text_reader = TextFrameReader(inputs)
        self._link = link
        # Only a file can be UTF-16. On a port, the same bytes are line noise.
        self._encoding_sample = b"" if link.source_path else None
        self._decoder: codecs.IncrementalDecoder | None = None
        self._pending_response: ProbeFrame | None = None
        # Of the text lines since the previous probe frame.
        self._unparsed: UnparsedLines | None = None
        self._text_line_count = 0

    def feed(self, data: bytes) -> list[ProbeEvent]:
        if self._encoding_sample is not None:
            self._encoding_sample += data
            is_enough = len(self._encoding_sample) >= _MIN_ENCODING_SAMPLE_BYTES
            return self._flush_encoding_sample() if is_enough else []
        if self._decoder:
            data = self._decoder.decode(data).encode()
        events = self._assemble_frames(self.parser.feed(data))
        return events if self.parser.has_frames else [*events, *self.text_reader.feed(data)]

    def flush_idle(self) -> list[ProbeEvent]:
        """Return what is complete but still buffered, when no data has arrived for a while."""
        events = self._flush_encoding_sample()
        return events if self.parser.has_frames else [*events, *self.text_reader.flush_idle()]

    def finish(self) -> list[ProbeEvent]:
        events = self._flush_encoding_sample() + self._assemble_frames(self.parser.finish())
        frames = self._pop_response() if self.parser.has_frames else self.text_reader.finish()
        return [*events, *frames]

    def _flush_encoding_sample(self) -> list[ProbeEvent]:
        if not (sample := self._encoding_sample):
            return []
        self._encoding_sample = None
        if encoding := detect_wide_encoding(sample):
            self._decoder = codecs.getincrementaldecoder(encoding)("ignore")
        return self.feed(sample)

    def _assemble_frames(self, events: list[ProbeEvent]) -> list[ProbeEvent]:
        assembled: list[ProbeEvent] = []
        for event in events:
            if isinstance(event, ProbeFrame):
                if event.boxes is None:
                    event = replace(event, unparsed=self._unparsed)
                self._unparsed, self._text_line_count = None, 0
                assembled += self._merge_response(event)
                continue
            assembled.append(event)
            if isinstance(event, str) and self.parser.counters.probe_lines:
                self._unparsed = self._unparsed or find_unparsed_text(
                    event.encode(), "this frame's text", self._text_line_count
                )
                self._text_line_count += 1
        return assembled

    def _merge_response(self, frame: ProbeFrame) -> list[Frame]:
        if self._link.is_writable or not is_search_response(frame):
            return [*self._pop_response(), frame]
        previous = self._pending_response
        if previous and previous.checksums.get("input") == frame.checksums.get("input"):
            self._pending_response = merge_reruns([previous, frame])
            return []
        finished, self._pending_response = self._pop_response(), frame
        return finished

    def _pop_response(self) -> list[Frame]:
        frame, self._pending_response = self._pending_response, None
        return [replace(frame, request_id=0)] if frame else []
