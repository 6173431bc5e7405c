"""Attaching to the project's firmware in real QEMU, directly and through a probe's limits."""

import signal
import socket
import threading
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import inspector
from inspector import AttachOptions, attach_debugger
from inspector.case.input_file import InputFile
from inspector.core.progress import JobCancelledError
from inspector.debugger.emulator import DEFAULT_BOOT, serve_emulated_board
from inspector.debugger.remote import RemoteConnection
from inspector.debugger.target import compute_server_checksum, connect_target
from inspector.target.build import get_bundled_image_path
from testkit.gdb_proxy import ProbeProxy
from testkit.tflite_reference import run_tflite_micro
from tests.cli.runner import MODEL, SCENE, TEACHING_DIRECTORY, run_cli

ELF = get_bundled_image_path()
OPENOCD = {"version": "Open On-Chip Debugger 0.12.0\n"}
BACKUP_QUERY = "[target current] cget -work-area-backup"


@pytest.fixture(scope="module")
def case():
    return inspector.open_case(model=MODEL, image=SCENE, elf=ELF)


@pytest.fixture(scope="module")
def expected_layers(case):
    values = inspector.preprocess_image(MODEL, SCENE)
    return {"input": values, **run_tflite_micro(case.inputs.model, [values])}


@pytest.fixture
def server(case):
    with serve_emulated_board(case) as address:
        yield address


def get_tensors(result):
    return {key: tensor.values for key, tensor in result.case.inputs.get_frame(0).tensors.items()}


def assert_tensors_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_array_equal(actual[key], values, key)


def is_running(address):
    """QEMU reports an interrupt to a new client if the core was running, and stays halted."""
    connection = RemoteConnection(address)
    reply = connection.request(b"qAttached")
    connection.close()
    return reply.startswith(b"T02")


def resume_core(address):
    connection = RemoteConnection(address)
    connection.send(b"c")
    connection.close()


def call_at_resume(number, action):
    """Return an `on_request` that calls `action(proxy)` before a resume, counted from the input.

    Resume 2n + 1 runs layer n.
    """
    resumes = []

    def on_request(proxy, packet):
        if packet == b"c" and any(request.endswith(b",800") for request in proxy.requests):
            resumes.append(packet)
            if len(resumes) == number:
                action(proxy)

    return on_request


def test_the_emulator_needs_no_arguments(tmp_path, expected_layers):
    out, png = tmp_path / "layers.npz", tmp_path / "boxes.png"
    result = run_cli("attach", "emulator", "--out", out, "--png", png, "--json")
    assert (result.status, result.json["verdict"], result.json["writer"]) == (0, "healthy", None)
    assert result.json["bytes_transferred"] > 2 * sum(v.nbytes for v in expected_layers.values())
    assert_tensors_equal(dict(np.load(out)), expected_layers)
    assert Image.open(png).format == "PNG"


@pytest.mark.parametrize(
    "limits",
    [{"latency_s": 0.0002, "packet_size": 1024, "encodes_runs": True}, {"has_binary_reads": True}],
)
def test_a_probe_gives_every_layer_and_nothing_is_written(server, case, expected_layers, limits):
    proxy = ProbeProxy(**limits)
    with proxy.serve(server) as address:
        result = attach_debugger(address, case)
    assert_tensors_equal(get_tensors(result), expected_layers)
    assert not {packet[:1] for packet in proxy.requests} & {b"M", b"X", b"P", b"G"}
    assert not proxy.points and not is_running(server)


def test_the_checksum_is_crc32_mpeg2():
    assert compute_server_checksum(b"123456789") == 0x0376E6E7


@pytest.mark.parametrize(("backup", "is_used"), [("1\n", True), ("0\n", False)])
def test_a_checksum_replaces_transfers_unless_it_would_clobber_ram(
    server, case, expected_layers, backup, is_used
):
    proxy = ProbeProxy(has_checksum=True, monitor_replies=OPENOCD | {BACKUP_QUERY: backup})
    with proxy.serve(server) as address:
        result = attach_debugger(address, case)
    assert_tensors_equal(get_tensors(result), expected_layers)
    assert any(packet.startswith(b"qCRC") for packet in proxy.requests) == is_used
    layer_bytes = sum(values.nbytes for values in expected_layers.values())
    assert (result.transferred_byte_count < layer_bytes) == is_used


def test_corrupt_weights_are_named_and_later_layers_are_not_read(case):
    boot = replace(DEFAULT_BOOT, corrupt_layer=3)
    result = attach_debugger("emulator", case, boot=boot)
    (finding,) = result.diagnosis.findings
    assert (finding.cause, finding.layer, finding.proven) == ("weights-corrupt", 3, True)
    assert 0x6000_0000 < finding.parameters["address"] < 0x6010_0000
    assert [*get_tensors(result)] == ["input", *(f"op{i:03}" for i in (*range(4), 50))]


def test_an_input_that_changes_after_it_was_read_is_an_overwrite(server, case, monkeypatch):
    monkeypatch.setattr("inspector.debugger.writer.MAX_INFERENCE_COUNT", 1)
    addresses = []

    def overwrite_last_read(proxy):
        last_read = next(packet for packet in reversed(proxy.requests) if packet[:1] == b"m")
        addresses.append(int(last_read[1:].split(b",")[0], 16))
        proxy.ask_server(b"M%x,40:%b" % (addresses[0], b"55" * 64))

    with ProbeProxy(on_request=call_at_resume(3, overwrite_last_read)).serve(server) as address:
        result = attach_debugger(address, case, AttachOptions(find_writer=True))
    (finding,) = result.diagnosis.findings
    assert (finding.cause, finding.layer) == ("memory-overwrite", 1)
    assert finding.parameters["address"] == addresses[0]
    assert result.writer is None and "DMA" in result.diagnosis.notes[-1]


def test_an_injected_image_replaces_the_camera(server, tmp_path):
    image, out = TEACHING_DIRECTORY / "scenes" / "trailhead.jpg", tmp_path / "layers.npz"
    arguments = ("--elf", ELF, "--model", MODEL, "--inject", image, "--out", out)
    assert run_cli("attach", server, *arguments).status == 0
    np.testing.assert_array_equal(np.load(out)["input"], inspector.preprocess_image(MODEL, image))


def test_any_runtime_is_captured_from_a_function_and_addresses(server, case, expected_layers):
    proxy = ProbeProxy()
    with proxy.serve(server) as address:
        attach_debugger(address, case, AttachOptions(check_weights=False))
    reads = [packet for packet in proxy.requests if packet[:1] == b"m"]
    output_address = "0x" + reads[-2][1:].split(b",")[0].decode()  # 2,352 bytes take two reads
    arguments = ("--elf", ELF, "--model", MODEL, "--image", SCENE, "--json")
    generic = ("--function", "pp_detect", "--output", output_address)
    result = run_cli("attach", server, *arguments, *generic).json
    assert (result["runtime"], result["verdict"], result["exact"]) == ("generic", "healthy", True)


def drop_connection(proxy):
    raise ConnectionError


def reset_core(proxy):
    proxy.ask_server(b"qRcmd," + b"system_reset".hex().encode())


@pytest.mark.parametrize(
    ("action", "resume_number", "message"),
    [(drop_connection, 8, "was lost"), (reset_core, 9, "was reset")],
)
def test_an_interrupted_capture_keeps_its_layers_and_frees_the_core(
    server, tmp_path, action, resume_number, message
):
    resume_core(server)
    proxy, out = ProbeProxy(on_request=call_at_resume(resume_number, action)), tmp_path / "l.npz"
    with proxy.serve(server) as address:
        result = run_cli("attach", address, "--elf", ELF, "--model", MODEL, "--out", out)
    assert result.status == 2 and message in result.err
    assert {"input", "op000", "op001"} <= np.load(out).keys() and "op010" not in np.load(out)
    assert not proxy.points and is_running(server)


def test_a_server_that_stays_away_is_reported_with_the_state_of_the_core(server, case):
    def drop_every_later_request(proxy):
        proxy.on_request = lambda proxy, packet: drop_connection(proxy)

    with ProbeProxy(on_request=call_at_resume(3, drop_every_later_request)).serve(
        server
    ) as address:
        result = attach_debugger(address, case)
    assert "was lost" in result.error_message and "may still be halted" in result.error_message


@pytest.mark.parametrize("layer", [0, 3])
def test_cancelling_frees_the_core(server, case, layer):
    def cancel_at_layer(completed_count, total_count, description):
        if completed_count == layer:
            raise JobCancelledError

    resume_core(server)
    proxy = ProbeProxy()
    with proxy.serve(server) as address, pytest.raises(JobCancelledError):
        attach_debugger(address, case, progress=cancel_at_layer)
    assert not proxy.points and is_running(server)


def test_sigterm_frees_the_core(server):
    def send_sigterm(proxy):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    resume_core(server)
    proxy = ProbeProxy(on_request=call_at_resume(3, send_sigterm))
    with proxy.serve(server) as address:
        assert run_cli("attach", address, "--elf", ELF, "--model", MODEL).status == 130
    assert not proxy.points and is_running(server)


def test_an_error_while_connecting_frees_the_core(server, case):
    resume_core(server)
    proxy = ProbeProxy(on_request=lambda proxy, packet: b"E01" if packet == b"g" else None)
    with proxy.serve(server) as address, pytest.raises(inspector.LinkError, match="registers"):
        attach_debugger(address, case)
    assert is_running(server)


@pytest.mark.parametrize(("prefix", "reply"), [(b"p", b"xxxxxxxx"), (b"qXfer", b"m")])
def test_an_unavailable_status_register_counts_as_thread_mode(server, prefix, reply):
    proxy = ProbeProxy(on_request=lambda _, packet: reply if packet.startswith(prefix) else None)
    with proxy.serve(server) as address, connect_target(address, 1, lambda: None) as target:
        assert target.read_exception_number() == 0


def test_an_end_address_is_refused_as_the_size_of_the_arena():
    result = run_cli("attach", "emulator", "--arena", "0x20000000:0x20040000")
    assert result.status == 2 and "not an end address" in result.err


def test_no_free_breakpoint(server, case):
    with (
        ProbeProxy(breakpoint_limit=0).serve(server) as address,
        pytest.raises(inspector.LinkError, match="no free hardware breakpoint"),
    ):
        attach_debugger(address, case)


def test_an_inference_that_never_comes_names_where_the_core_is(server):
    arguments = ("--model", MODEL, "--function", "app_report_fault", "--output", "0x60000000")
    result = run_cli("attach", server, "--elf", ELF, *arguments, "--timeout", 0.3)
    assert result.status == 2 and "No inference started within 0.3 s" in result.err
    assert not is_running(server)


def test_another_elf_is_refused_before_any_breakpoint(server, case):
    content = ELF.read_bytes()
    start = case.inputs.elf.file.get_section_by_name(".text")["sh_offset"]
    other = InputFile("other.elf", "elf", content[:start] + b"\0\xbf" + content[start + 2 :])
    proxy = ProbeProxy()
    with (
        proxy.serve(server) as address,
        pytest.raises(inspector.InspectorError, match=r"other\.elf is not the firmware"),
    ):
        attach_debugger(address, case.with_files([other]))
    assert not any(packet[:1] == b"Z" for packet in proxy.requests)


def test_a_closed_port_says_to_start_the_server():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = run_cli("attach", f"127.0.0.1:{unused.getsockname()[1]}", "--elf", ELF)
    assert result.status == 2 and "Start the GDB server" in result.err
