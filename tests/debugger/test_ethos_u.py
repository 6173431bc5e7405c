"""Checking `ethos-u` operators through a debugger. QEMU has no Ethos-U, so the target is a fake."""

import numpy as np
import pytest

import inspector
from inspector.core.progress import ignore_progress
from inspector.debugger.capture import Capture, InferenceReader
from inspector.debugger.layout import Call, RuntimeLayout
from inspector.debugger.target import Stop
from inspector.sim.ethosu.schedule import build_schedule
from testkit.ethos_u_board import EthosUBoard


class ReplayedTarget:
    """Each call returns with the next of `arenas` as the memory, from address 0."""

    stop = Stop((0,) * 16)

    def __init__(self, arenas):
        self._arenas = list(arenas)

    def is_at(self, *_):
        return True

    def check_not_reset(self):
        pass

    def run_to(self, *_):
        del self._arenas[0]
        return self.stop

    def read_memory(self, address, size):
        return self._arenas[0][address : address + size].tobytes()

    def read_expected_memory(self, address, expected):
        return self.read_memory(address, len(expected))


@pytest.fixture(scope="module")
def board(corpus):
    """The layout, and the memory before the inference and after each layer."""
    graph = inspector.load_model(corpus / "zoo" / "yolov8n_coco_vela.tflite")
    values = inspector.preprocess_image(graph, corpus / "images" / "person.bmp")
    schedule = build_schedule(graph)
    last_operations = {op.layer.index: op.index for op in schedule.operations}.values()
    states = EthosUBoard().iter_states(graph, values)
    arenas = [memory.copy() for op, memory in states if op.index in last_operations]
    calls = tuple(
        Call(0, {}, tuple(graph.tensors[index] for index in op.outputs), op)
        for op in graph.operators
    )
    addresses = {key: schedule.addresses[index].start for key, index in graph.index_by_key.items()}
    layout = RuntimeLayout(graph, graph.signature.inputs, calls, addresses)
    return layout, [schedule.create_memory(values), *arenas]


@pytest.mark.parametrize(("offset", "faulty_layer"), [(-1, None), (0, 2)])
def test_only_the_bytes_that_an_operator_defines_are_checked_exactly(board, offset, faulty_layer):
    """Layer 2 writes the first columns of a concatenation, and layer 6 the last."""
    layout, arenas = board[0], [np.copy(arena) for arena in board[1]]
    address = layout.addresses["op002"] + offset % layout.graph.signature.find("op002").nbytes
    for arena in arenas[3:7]:
        arena[address] ^= 1
    capture = Capture()
    reader = InferenceReader(
        ReplayedTarget(arenas), layout, capture, "double", False, ignore_progress
    )
    reader.read_inference({})
    assert capture.faulty_layer == faulty_layer
    if faulty_layer:
        assert capture.wrong_output.addresses.tolist() == [address]
