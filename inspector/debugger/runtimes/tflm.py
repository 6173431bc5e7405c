"""TensorFlow Lite Micro, through its interpreter's tensor and node tables."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from inspector.case.arena_dumps import select_interpreted_model
from inspector.case.case import Case
from inspector.core import limits
from inspector.core.errors import InspectorError, ModelError
from inspector.debugger.firmware import is_normal_memory, list_elf_models, list_ram_ranges
from inspector.debugger.layout import AttachOptions, Call, RuntimeLayout, WeightRange
from inspector.debugger.target import DebugTarget, TargetTimeoutError, UnreadableMemoryError
from inspector.model import Graph, parse_model
from inspector.model.tflite.extent import find_tflite_spans, measure_required_size
from inspector.model.tflite.offsets import ABSENT_OFFSET, FileOffsets, read_file_offsets
from inspector.target.tflm_tables import TflmTables, find_tflm_tables

# Unlike Invoke(), this function survives link-time optimization.
_INVOKE_SUBGRAPH = re.compile(r"Micro(?:Interpreter)?Graph14InvokeSubgraphEi(?!.*\.(?:cold|part))")
_GRAPH_OBJECT_WORD_COUNT, _REGISTRATION_WORD_COUNT = 12, 10
_MAX_ROOT_OFFSET, _MODEL_READ_SIZE = 256, 4096
_MAX_OTHER_INFERENCE_COUNT = 4

_Model = tuple[Graph, FileOffsets]


def find_layout(target: DebugTarget, case: Case, options: AttachOptions) -> RuntimeLayout:
    elf, given = case.inputs.elf, select_interpreted_model(case.inputs.models.values())
    graphs = [given] if given else list_elf_models(elf) if elf else []
    models = [(graph, read_file_offsets(graph)) for graph in graphs]
    ranges = [options.arena] if options.arena else list_ram_ranges(elf) if elf else []
    symbols = elf.symbol_table.rows.items() if elf else ()
    row = next((row for name, row in symbols if _INVOKE_SUBGRAPH.search(name)), None)
    if elf and row is not None:
        entry_address = int(elf.symbol_table.address[row])
        # A firmware with several models may run the others for long before the given one.
        has_several_models = bool(given) and len([*find_tflite_spans(elf.content)]) > 1
        layout = _follow_interpreter(
            target, entry_address, models, ranges, given, has_several_models
        )
    elif models and ranges:
        layout = _poll_ranges(target, models, ranges)
    else:
        raise InspectorError(
            "The firmware has no TensorFlow Lite Micro symbols, so its tables must be searched "
            "for; give --model, and --elf or --arena. For another runtime, give --function."
        )
    if layout is None:
        raise InspectorError(
            "No TensorFlow Lite Micro tables for the model were found. Check that the firmware "
            "runs this model (--model). If the arena is on the heap, give --arena; for another "
            "runtime, give --function."
        )
    return layout


def _poll_ranges(
    target: DebugTarget, models: Sequence[_Model], ranges: Sequence[range]
) -> RuntimeLayout | None:
    """Search `ranges` until the firmware has allocated its tensors, or until the timeout."""
    deadline, pause = time.monotonic() + target.timeout, 0.1
    while not (layout := _search_ranges(target, models, ranges)):
        if (remaining := deadline - time.monotonic()) <= 0:
            break
        target.run_for(min(pause, remaining))
        pause *= 2
    return layout


def _follow_interpreter(
    target: DebugTarget,
    entry_address: int,
    models: Sequence[_Model],
    ranges: Sequence[range],
    given: Graph | None,
    waits_until_timeout: bool,
) -> RuntimeLayout | None:
    """Search from `this` at each inference, since the firmware may run several models in turn."""
    seen_pointers: list[list[int]] = []
    other_model = None
    deadline = time.monotonic() + (target.timeout if waits_until_timeout else 0)
    while len(seen_pointers) < _MAX_OTHER_INFERENCE_COUNT or time.monotonic() < deadline:
        try:
            pointers = _read_pointers(target, target.run_to(entry_address).registers[0])
        except TargetTimeoutError:
            if not seen_pointers:
                raise
            break
        seen_pointers.append(pointers)
        if seen_pointers.count(pointers) > 1:
            continue
        if layout := _search_near_pointers(target, models, pointers):
            return layout
        address = _find_model_address(target, pointers)
        if address is not None and not given and (graph := _read_model(target, address)):
            models = [(graph, read_file_offsets(graph)), *models]
            if layout := _search_near_pointers(target, models[:1], pointers):
                return replace(layout, weights=())  # they were just read from the target
        other_model = address if address is not None else other_model
        if layout := _search_ranges(target, models, ranges):
            return layout
    if given and other_model is not None:
        raise ModelError(
            f"The firmware runs another model than {given.name}, at {other_model:#010x}; omit "
            "--model to use that one."
        )
    return None


def _read_pointers(target: DebugTarget, address: int) -> list[int]:
    with suppress(UnreadableMemoryError):
        if is_normal_memory(address):
            words = target.read_words(address, _GRAPH_OBJECT_WORD_COUNT)
            return list(dict.fromkeys(filter(is_normal_memory, words)))
    return []


def _search_near_pointers(
    target: DebugTarget, models: Sequence[_Model], pointers: Sequence[int]
) -> RuntimeLayout | None:
    """The allocator puts the tables just below the structure that points to them."""
    sizes = [32 * len(graph.tensors) + 64 * len(graph.operators) + 512 for graph, _ in models]
    max_size = max(sizes, default=0)
    ranges = [
        range(min(starts), pointer)
        for pointer in pointers
        if (starts := [p for p in _read_pointers(target, pointer) if 0 < pointer - p < max_size])
    ]
    return _search_ranges(target, models, ranges)


def _search_ranges(
    target: DebugTarget, models: Sequence[_Model], ranges: Sequence[range]
) -> RuntimeLayout | None:
    for span in ranges if models else ():
        with suppress(UnreadableMemoryError):
            content = target.read_memory(span.start, len(span))
            for graph, offsets in models:
                for tables in find_tflm_tables(content, span.start, offsets):
                    if layout := _create_layout(target, graph, offsets, tables):
                        return layout
    return None


def _create_layout(
    target: DebugTarget, graph: Graph, offsets: FileOffsets, tables: TflmTables
) -> RuntimeLayout | None:
    """Return None if the interpreter has not finished allocating its tensors."""
    addresses = {key: int(tables.tensor_addresses[i]) for key, i in graph.index_by_key.items()}
    if not all(addresses[spec.key] for spec in (*graph.signature.inputs, *graph.signature.outputs)):
        return None
    functions = next(_iter_invoke_functions(target, offsets.builtin_codes, tables), None)
    if functions is None:
        return None
    calls, weights = [], dict[int, WeightRange]()
    for op, function, node in zip(graph.operators, functions, tables.node_addresses, strict=True):
        outputs = (graph.tensors[i] for i in op.outputs if tables.tensor_addresses[i])
        calls.append(Call(function, {1: int(node)}, tuple(outputs), op))
        for index in set(op.inputs) - weights.keys():
            if index in graph.constants and offsets.constants[index] != ABSENT_OFFSET:
                address = int(tables.tensor_addresses[index])
                weights[index] = WeightRange(op.index, address, graph.constants[index].tobytes())
    return RuntimeLayout(
        graph, graph.signature.inputs, tuple(calls), addresses, tuple(weights.values())
    )


def _iter_invoke_functions(
    target: DebugTarget, codes: Sequence[int], tables: TflmTables
) -> Iterator[list[int]]:
    """Yield each node's `invoke`, for each field of the nodes that points to a registration.

    A registration holds its operator's builtin code, two words after `invoke`.
    """
    for column in tables.node_words.T[::-1].tolist():
        code_by_pointer = dict(zip(column, codes, strict=True))
        has_one_per_code = all(
            map(lambda pointer, code: code_by_pointer[pointer] == code, column, codes)
        )
        if not has_one_per_code or not all(map(is_normal_memory, column)):
            continue
        registrations: dict[int, Sequence[int]] = {}
        code_fields = list(range(2, _REGISTRATION_WORD_COUNT))
        for pointer, code in code_by_pointer.items():
            if code_fields:
                words = target.read_words(pointer, _REGISTRATION_WORD_COUNT)
                code_fields = [i for i in code_fields if words[i] == code and words[i - 2] & 1]
                registrations[pointer] = words
        if code_fields:
            yield [registrations[pointer][code_fields[0] - 2] & ~1 for pointer in column]


def _find_model_address(target: DebugTarget, pointers: Sequence[int]) -> int | None:
    """One of `pointers` is the flatbuffer's root table, whose offset is the file's first word."""
    for pointer in pointers:
        # Reads stop at an aligned address first, because the memory below it may be unmapped.
        start, content = pointer, b""
        with suppress(UnreadableMemoryError):
            while start and len(content) < _MAX_ROOT_OFFSET:
                stop, start = start, (start - 1) & -_MAX_ROOT_OFFSET
                content = target.read_memory(start, stop - start) + content
                for offset in range(8, len(content) + 1, 4):
                    if content[-offset:].startswith(offset.to_bytes(4, "little") + b"TFL3"):
                        return pointer - offset
    return None


def _read_model(target: DebugTarget, address: int) -> Graph | None:
    """A flatbuffer does not state its size, so read as far as its objects reach."""
    content = target.read_memory(address, 8)
    with suppress(UnreadableMemoryError, ModelError):
        while len(content) < (size := measure_required_size(content)):
            if size > limits.MODEL_BYTES.maximum:
                return None
            stop = address + size + -(address + size) % _MODEL_READ_SIZE
            content += target.read_memory(address + len(content), stop - address - len(content))
        return parse_model(content[:size], f"model at {address:#010x}.tflite")
    return None
