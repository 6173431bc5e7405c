"""A proxy in front of QEMU's GDB server that adds the limits and features of a real probe."""

import re
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

_TOKEN = re.compile(rb"\$([^#]*)#..|\x03", re.DOTALL)


def compute_crc32_mpeg2(content: bytes) -> int:
    crc = 0xFFFF_FFFF
    for byte in content:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1 ^ (0x04C1_1DB7 if crc >> 31 else 0)) & 0xFFFF_FFFF
    return crc


def _encode_runs(payload: bytes) -> bytes:
    """Runs of 7 and 8 are left out, since their count characters are # and $."""
    return re.sub(
        rb"(\w)\1{8,90}|(\w)\2{3,5}", lambda run: run[0][:1] + b"*%c" % (len(run[0]) + 28), payload
    )


def _frame_packet(payload: bytes) -> bytes:
    return b"$%b#%02x" % (payload, sum(payload) % 256)


@dataclass
class ProbeProxy:
    """`on_request` is called with each packet from the client, and may return a reply for it.

    `monitor_replies` answer `monitor` commands. `requests` records the client's packets, and
    `points` holds the breakpoints and watchpoints that are set.
    """

    latency_s: float = 0.0
    packet_size: int = 4096
    breakpoint_limit: int = 1
    encodes_runs: bool = False
    has_checksum: bool = False
    has_binary_reads: bool = False
    halts_after_store: bool = False
    reports_stop_reason: bool = True
    monitor_replies: dict[str, str] = field(default_factory=dict)
    on_request: Callable[["ProbeProxy", bytes], bytes | None] = lambda proxy, packet: None
    requests: list[bytes] = field(default_factory=list)
    points: set[bytes] = field(default_factory=set)

    @contextmanager
    def serve(self, server_address: str) -> Iterator[str]:
        host, port = server_address.split(":")
        self._is_stopped = False
        self._is_at_watchpoint = False
        with socket.create_server((host, 0)) as listener:
            thread = threading.Thread(target=self._accept, args=(listener, (host, int(port))))
            thread.start()
            try:
                yield f"{host}:{listener.getsockname()[1]}"
            finally:
                self._is_stopped = True
                thread.join()

    def ask_server(self, packet: bytes) -> bytes:
        self._server.sendall(_frame_packet(packet))
        while not (replies := self._receive(self._server)):
            pass
        return replies[0]

    def _accept(self, listener: socket.socket, server_address: tuple[str, int]) -> None:
        while not self._is_stopped:
            if select.select([listener], [], [], 0.02)[0]:
                with (
                    listener.accept()[0] as self._client,
                    socket.create_connection(server_address) as self._server,
                    suppress(ConnectionError),
                ):
                    self._relay()

    def _relay(self) -> None:
        self._buffers = {self._client: b"", self._server: b""}
        for connection in self._buffers:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            for source in select.select([self._server, self._client], [], [])[0][:1]:
                for packet in self._receive(source):
                    if source is self._server:
                        self._reply(self._convert_event(packet))
                    elif packet == b"\x03":
                        self._server.sendall(packet)
                    else:
                        self._handle_request(packet)

    def _receive(self, source: socket.socket) -> list[bytes]:
        data = source.recv(1 << 16)
        if not data:
            raise ConnectionError
        content = self._buffers[source] + data
        tokens = list(_TOKEN.finditer(content))
        self._buffers[source] = content[tokens[-1].end() :] if tokens else content
        source.sendall(b"+" * sum(token[1] is not None for token in tokens))
        return [token[0] if token[1] is None else token[1] for token in tokens]

    def _reply(self, payload: bytes) -> None:
        time.sleep(self.latency_s)
        if payload.startswith(b"PacketSize"):
            features = b";binary-upload+" if self.has_binary_reads else b""
            payload = b"PacketSize=%x;qXfer:features:read+%b" % (self.packet_size, features)
        is_encoded = self.encodes_runs and b"}" not in payload
        self._client.sendall(_frame_packet(_encode_runs(payload) if is_encoded else payload))

    def _convert_event(self, packet: bytes) -> bytes:
        if self.halts_after_store and b"watch:" in packet:
            for point in self.points:
                self.ask_server(b"z" + point)
            self.ask_server(b"s")
            for point in self.points:
                self.ask_server(b"Z" + point)
        if packet[:1] == b"T":
            self._is_at_watchpoint = b"watch:" in packet
        return packet if self.reports_stop_reason else re.sub(rb"watch:\w+;", b"", packet)

    def _read_memory(self, span: bytes) -> bytes:
        address, size = (int(number, 16) for number in span.split(b","))
        chunks = (
            self.ask_server(b"m%x,%x" % (address + offset, min(size - offset, 2048)))
            for offset in range(0, size, 2048)
        )
        return bytes.fromhex(b"".join(chunks).decode())

    def _handle_request(self, packet: bytes) -> None:
        self.requests.append(packet)
        reply = self.on_request(self, packet) or self._answer(packet)
        if reply is None:
            self._server.sendall(_frame_packet(packet))
        else:
            self._reply(reply)

    def _answer(self, packet: bytes) -> bytes | None:
        if len(packet) > self.packet_size or packet[:2] == b"Z0":
            return b"E01"
        if packet[:1] == b"m" and 2 * int(packet.split(b",")[1], 16) > self.packet_size:
            return b"E02"
        if packet == b"me000ed30,4" and self._is_at_watchpoint:
            return b"04000000"  # DFSR.DWTTRAP, which QEMU does not model
        if packet[:1] == b"Z":
            used_count = sum(point[:1] == packet[1:2] for point in self.points)
            if used_count >= (self.breakpoint_limit if packet[1:2] == b"1" else 1):
                return b"E03"
            self.points.add(packet[1:])
        elif packet[:1] == b"z":
            self.points.discard(packet[1:])
        elif packet[:1] == b"x" and self.has_binary_reads:
            content = self._read_memory(packet[1:])
            return b"b" + re.sub(rb"[#$*}]", lambda match: b"}%c" % (match[0][0] ^ 32), content)
        elif packet.startswith(b"qCRC:") and self.has_checksum:
            return b"C%08x" % compute_crc32_mpeg2(self._read_memory(packet[5:]))
        elif packet.startswith(b"qRcmd,"):
            if text := self.monitor_replies.get(bytes.fromhex(packet[6:].decode()).decode()):
                self._reply(b"O" + text.encode().hex().encode())
            return b"OK"
        return None
