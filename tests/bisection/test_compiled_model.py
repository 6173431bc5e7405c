"""Listing, cutting, bisecting and diagnosing a model that Vela compiled."""

from pathlib import Path

import numpy as np
import pytest
from ethosu.vela.vela import main as run_vela

import inspector
from inspector.bisection.npu_cuts import read_arena_dump
from inspector.case.case import Case
from inspector.compare.layers import compare_tensors
from inspector.compare.npu.arena import check_arena, compare_arenas
from inspector.core.tensor import Tensor
from inspector.model import parse_model
from inspector.model.tflite.offsets import read_arena_offsets, read_file_offsets
from inspector.model.tflite.writer import write_tflite
from inspector.sim import simulate
from inspector.sim.ethosu.schedule import build_schedule
from inspector.sim.ethosu.truncation import truncate_streams
from testkit.ethos_u_board import EthosUBoard, list_computations, run_arena_bisection
from testkit.tflite_reference import RandomModel, run_tflite_micro
from testkit.vela import compile_with_vela
from tests.cli.runner import MODEL, SCENE, run_cli
from tests.sim.operators import OPERATOR_BUILDERS

SOURCE = inspector.load_model(MODEL)
INPUT = inspector.preprocess_image(SOURCE, SCENE)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("vela")
    options = ["--accelerator-config", "ethos-u55-128", "--optimise", "Size", "--enable-debug-db"]
    run_vela([str(MODEL), *options, "--output-dir", str(directory)])
    return directory / f"{MODEL.stem}_vela.tflite"


@pytest.fixture(scope="module")
def graph(model_path):
    return inspector.load_model(model_path)


@pytest.fixture(scope="module")
def yolov8n(corpus):
    """Five `ethos-u` operators with CPU operators between them, and a shared concatenation."""
    graph = inspector.load_model(corpus / "zoo" / "yolov8n_coco_vela.tflite")
    return graph, inspector.preprocess_image(graph, corpus / "images" / "person.bmp")


def test_cost_lists_operations_and_both_mappings_agree(model_path):
    result = run_cli("cost", MODEL, model_path, "--json")
    assert (result.status, result.json["accelerator"]["name"]) == (0, "ethos-u55-128")
    assert result.json["source_comparison"]["differing_count"] == 0
    database = next(model_path.parent.glob("*_debug.xml"))
    expected, actual = (
        [row["source_layer"] for row in report["npu_operations"] if row["weight_bytes"]]
        for report in (
            run_cli("cost", model_path, "--debug-db", database, "--json").json,
            result.json,
        )
    )
    assert actual == expected
    assert set(actual) == {op.index for op in SOURCE.operators if op.kind.endswith("CONV_2D")}
    assert "not a debug database" in run_cli("cost", model_path, "--debug-db", MODEL).err


def test_cost_fails_for_a_file_that_vela_miscompiled(tmp_path):
    """For computed weights and a batch, Vela 5.3 emits a stream that reads past the weights."""
    model = RandomModel(45)
    OPERATOR_BUILDERS["FULLY_CONNECTED"](model, "FULLY_CONNECTED")
    source, inputs = model.finish()
    compiled = compile_with_vela(source)
    (expected,) = run_tflite_micro(source, inputs).values()
    keys = [spec.key for spec in compiled.signature.inputs]
    actual = simulate(compiled, dict(zip(keys, inputs, strict=True)))
    if np.array_equal(actual[compiled.signature.outputs[0].key], expected):
        pytest.skip("this version of Vela compiles it correctly")
    for name, graph in (("a.tflite", source), ("b.tflite", compiled)):
        (tmp_path / name).write_bytes(graph.content or write_tflite(graph))
    result = run_cli("cost", tmp_path / "a.tflite", tmp_path / "b.tflite")
    assert result.status == 1 and "rounding cannot explain" in result.out


def diagnose_files(*paths):
    return inspector.diagnose_case(Case.open(paths))


def test_a_source_with_other_weights_is_diagnosed_as_miscompiled(model_path, graph, tmp_path):
    content = bytearray(SOURCE.content)
    weights = next(op.inputs[1] for op in SOURCE.operators if op.kind == "CONV_2D")
    offset, size = read_file_offsets(SOURCE).constants[weights], SOURCE.constants[weights].size
    content[offset : offset + size] = content[offset : offset + size][::-1]
    (tmp_path / "other.tflite").write_bytes(content)
    simulate(graph, INPUT)[graph.signature.outputs[0].key].tofile(tmp_path / "output.bin")
    files = model_path, SCENE, tmp_path / "output.bin"
    assert diagnose_files(MODEL, *files).verdict == diagnose_files(*files).verdict == "healthy"
    assert (
        diagnose_files(tmp_path / "other.tflite", *files).findings[0].cause == "model-miscompiled"
    )


@pytest.mark.parametrize("models", [(), (MODEL,)])
def test_one_wrong_output_value_is_a_fault_on_a_known_input(model_path, graph, tmp_path, models):
    output = simulate(graph, INPUT)[graph.signature.outputs[0].key].copy()
    output.flat[::7] ^= 2
    np.savez(tmp_path / "board.npz", input=INPUT, output=output)
    assert diagnose_files(*models, model_path, tmp_path / "board.npz").verdict == "faulty"


def test_another_resize_filter_is_not_an_npu_fault(model_path, graph, tmp_path):
    case = Case.open([model_path, SCENE], {"input.resize": "nearest"})
    (tmp_path / "output.bin").write_bytes(inspector.decode_frame(case).outputs[0].to_bytes())
    case = Case.open([model_path, SCENE, tmp_path / "output.bin"])
    assert inspector.compare_layers(case).verdict != "faulty"
    assert inspector.diagnose_case(case).verdict == "healthy"


def test_simulate_keeps_each_npu_result_in_a_file_that_opens(model_path, graph, tmp_path):
    assert run_cli("simulate", model_path, SCENE, "--out", tmp_path / "run.npz").status == 0
    with np.load(tmp_path / "run.npz") as arrays:
        names = [name for name in arrays if name.startswith("npu_operation")]
        first = arrays[names[0]]
    assert len(names) == len(list_computations(graph))
    layers = run_tflite_micro(SOURCE, [INPUT])
    assert any(first[0, 0].tobytes() in values.tobytes() for values in layers.values())
    result = inspector.compare_layers(Case.open([model_path, tmp_path / "run.npz"]))
    assert result.verdict == "healthy"


def test_a_cut_ends_its_stream_as_the_driver_requires(model_path, graph, tmp_path):
    index = list_computations(graph)[5]
    result = run_cli("cut", model_path, "--at", index, "--out", tmp_path / "cut.tflite")
    assert "never on silicon" in result.out
    cut = inspector.load_model(tmp_path / "cut.tflite")
    assert len(cut.content) == len(graph.content)
    assert sum(bool(op.command) for op in build_schedule(cut).operations) == index + 1
    payload = next(iter(build_schedule(cut).programs.values())).payload
    assert payload.words[payload.stream[-1]] == 0xFFFF_0000
    assert set(payload.words[payload.stream.stop :]) == {5}
    assert (
        "no NPU operation" in run_cli("cut", model_path, "--at", 10**6, "--out", tmp_path / "x").err
    )


def test_bisection_names_a_random_operation(graph):
    for index in np.random.default_rng(0).choice(list_computations(graph), 5).tolist():
        board = EthosUBoard.with_fault(graph, index)
        assessment, run_count = run_arena_bisection(graph, INPUT, board)
        assert (assessment.operation, run_count <= 10) == (index, True)
    assessment, run_count = run_arena_bisection(graph, INPUT, EthosUBoard())
    assert (assessment.verdict, run_count) == ("healthy", 1)


def test_bisect_resumes_on_the_command_line(model_path, graph, tmp_path):
    index, directory = list_computations(graph)[3], tmp_path / "work"
    board = EthosUBoard.with_fault(graph, index)
    step = run_cli("bisect", directory, "--model", model_path, "--input", SCENE, "--json").json
    values, previous = np.fromfile(directory / "input.bin", INPUT.dtype), None
    while build := step["next"]:
        content = Path(build["model"] or model_path).read_bytes()
        dump = tmp_path / f"{build['awaited'][0]}.bin"
        if previous and len(step["tensors"]) == 1:
            assert "never on silicon" in run_cli("bisect", directory).out
            previous.rename(dump)
            assert "flash the new cut" in run_cli("bisect", directory, dump).err
        board.dump_arena(content, values).tofile(dump)
        step, previous = run_cli("bisect", directory, dump, "--json").json, dump
    assert (step["verdict"], step["operation"]) == ("faulty", index)


def test_the_span_from_one_dump_contains_the_fault(graph):
    for index in np.random.default_rng(1).choice(list_computations(graph), 12).tolist():
        arena = EthosUBoard.with_fault(graph, index).dump_arena(graph.content, INPUT)
        assert index in check_arena(graph, INPUT, arena.tobytes()).candidate_operations


@pytest.mark.parametrize("models", [(), (MODEL,)])
def test_diagnose_reads_an_arena_dump(model_path, graph, tmp_path, models):
    index = list_computations(graph)[-8]
    files = *models, model_path, SCENE, tmp_path / "arena.bin"
    EthosUBoard().dump_arena(graph.content, INPUT).tofile(files[-1])
    assert diagnose_files(*files).verdict == "healthy"
    EthosUBoard.with_fault(graph, index).dump_arena(graph.content, INPUT).tofile(files[-1])
    findings = diagnose_files(*files).findings
    span = next(f.parameters for f in findings if "first_operation" in f.parameters)
    assert span["first_operation"] <= index <= span["last_operation"]
    layers = inspector.compare_layers(Case.open(files)).layers
    assert any(
        f" {span['last_operation']} " in layer.note.partition("the arena")[2] for layer in layers
    )


def test_the_planned_arena_is_found_in_a_ram_dump(model_path, graph, tmp_path):
    base, model_address, start = 0x2100_0000, 0x2800_0000, 0x1230
    arena, offsets = EthosUBoard().dump_arena(graph.content, INPUT), read_file_offsets(graph)
    activations = base + start + np.array(read_arena_offsets(graph))
    data = np.where(offsets.constants < 0, activations, model_address + offsets.constants)
    tensors = np.stack([data, model_address + offsets.shapes, np.full(len(data), 9)], 1)
    node = [model_address + offsets.operator_inputs[0], *[0] * 7]
    tables_address = base + start + arena.size
    roots = [tables_address + 4 * tensors.size, tables_address]
    tables = np.array([*tensors.ravel(), *node, *roots, *[0] * 64], "<u4")
    content = bytes(start) + arena.tobytes() + tables.tobytes()
    (tmp_path / "ram.bin").write_bytes(content)
    frame = Case.open([model_path, tmp_path / "ram.bin"]).inputs.get_frame(0)
    assert frame.npu_arena == arena.tobytes()
    np.testing.assert_array_equal(read_arena_dump(graph, "arena001", [("ram", content)], ()), arena)


def test_undefined_bytes_of_a_concatenation_are_not_compared(yolov8n):
    graph, values = yolov8n
    schedule, arrays = build_schedule(graph), {"input": values}
    for operation, memory in EthosUBoard().iter_states(graph, values):
        for index in operation.layer.outputs:
            arrays[graph.tensors[index].key] = schedule.read_tensor(memory, index)

    def compare_arrays(**changes):
        specs = {spec.key: spec for spec in graph.tensors}
        return compare_tensors(
            graph, {k: Tensor(specs[k], v) for k, v in (arrays | changes).items()}
        )

    arrays["op002"][..., -1] ^= 0x55  # layer 6 writes the last columns
    assert compare_arrays().verdict == "healthy"
    wrong = arrays["op002"].copy()
    wrong.flat[0] ^= 1
    assert compare_arrays(op002=wrong).first_faulty_layer == 2


def test_cpu_operators_that_run_after_a_cut_are_not_blamed(yolov8n):
    graph, values = yolov8n
    schedule = build_schedule(graph)
    content = truncate_streams(schedule, 200)
    assert len(parse_model(content, "cut.tflite").operators) == len(graph.operators)
    dumps = {200: EthosUBoard().dump_arena(content, values)}
    (comparison,) = compare_arenas(graph, values, dumps)
    assert comparison.correct_sizes and not comparison.wrong_results
