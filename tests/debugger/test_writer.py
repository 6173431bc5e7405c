"""Finding the firmware's faulty interrupt handler in real QEMU."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector import AttachOptions, attach_debugger
from inspector.core.files import get_resource_path
from inspector.debugger.emulator import DEFAULT_BOOT, serve_emulated_board
from inspector.target.build import get_bundled_image_path
from testkit.gdb_proxy import ProbeProxy
from tests.cli.runner import MODEL, SCENE, run_cli

SOURCE = get_resource_path("firmware") / "boards" / "an547" / "microphone.c"
STORE_LINE = SOURCE.read_text().partition("samples[half_size + index] =")[0].count("\n") + 1
STORE_LOCATION = f"microphone_handler (microphone.c:{STORE_LINE})"


@pytest.mark.parametrize("halts_after_store", [False, True])
def test_the_writer_is_named_with_its_line_and_interrupt(halts_after_store):
    case = inspector.open_case(model=MODEL, image=SCENE, elf=get_bundled_image_path())
    proxy = ProbeProxy(halts_after_store=True, reports_stop_reason=False)  # as pyOCD on silicon
    with (
        serve_emulated_board(case, replace(DEFAULT_BOOT, faulty_interrupt=True)) as server,
        proxy.serve(server) if halts_after_store else nullcontext(server) as address,
    ):
        result = attach_debugger(address, case, AttachOptions(find_writer=True))
    assert str(result.writer.location) == STORE_LOCATION
    assert result.writer.interrupt == "IRQ 50 (microphone_handler)"
    assert result.writer.is_precise != halts_after_store
    (finding,) = result.diagnosis.findings
    assert (finding.cause, finding.layer, finding.proven) == ("memory-overwrite", 1, True)
    assert not proxy.points


def test_the_findings_are_saved_with_the_capture_and_apply_to_its_frame_only(tmp_path):
    faulty, healthy, saved = (tmp_path / name for name in ("b.npz", "a.npz", "bug.m55case"))
    flags = ("--faulty-interrupt", "--find-writer", "--json")
    attached = run_cli("attach", "emulator", *flags, "--out", faulty)
    assert (attached.status, attached.json["writer"]["line"]) == (1, STORE_LINE)
    assert len(np.load(faulty).keys()) == 52
    assert run_cli("save", faulty, "--model", MODEL, "--out", saved).status == 0
    assert run_cli("diagnose", saved, "--json").json["findings"] == attached.json["findings"]

    assert run_cli("attach", "emulator", "--out", healthy).status == 0
    case = inspector.open_case(healthy, faulty, model=MODEL)
    first, second = (inspector.diagnose_case(case, index) for index in range(2))
    assert not first.findings and STORE_LOCATION in second.headline


def test_emulated_faults_are_refused_for_a_real_server():
    result = run_cli("attach", "127.0.0.1:0", "--faulty-interrupt")
    assert result.status == 2 and "attach emulator" in result.err
