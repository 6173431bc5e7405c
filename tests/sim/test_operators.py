import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.sim import simulate
from inspector.sim.kernels import KERNELS
from testkit.tflite_reference import RandomModel, run_litert, run_tflite_micro
from tests.sim.operators import OPERATOR_BUILDERS

# TensorFlow Lite Micro lacks these, except the last, which it pads with the quantized value 0.
LITERT_ONLY = {"RELU_N1_TO_1", "RELU_0_TO_1", "EXP", "TILE", "SPACE_TO_BATCH_ND"}
SEEDS = st.integers(0, 2**32)

# These operators exist only for ONNX, and are compared with onnxruntime in tests/model.
ONNX_ONLY = {"HARD_SIGMOID", "CLIP", "DIV"}
KINDS = [kind for kind in KERNELS if kind not in {*ONNX_ONLY, "ethos-u"}]


def run_with_oracle(kind, seed, dtype, oracle):
    model = RandomModel(seed, dtype)
    OPERATOR_BUILDERS[kind](model, kind)
    graph, inputs = model.finish()
    keys = [spec.key for spec in graph.signature.inputs]
    actual = simulate(graph, dict(zip(keys, inputs, strict=True)))
    return [(actual[key], expected) for key, expected in oracle(graph, inputs).items()]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=30)
@given(SEEDS)
def test_int8_operator_equals_its_oracle(kind, seed):
    for actual, expected in run_with_oracle(
        kind, seed, np.int8, run_litert if kind in LITERT_ONLY else run_tflite_micro
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("kind", sorted({*KINDS} - {"QUANTIZE", "DEQUANTIZE", "BROADCAST_TO"}))
@settings(max_examples=8)
@given(SEEDS)
def test_float_operator_equals_litert(kind, seed):
    for actual, expected in run_with_oracle(kind, seed, np.float32, run_litert):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-3)


INT16_KINDS = [kind for kind in KINDS if ("int16", "int16") in (KERNELS[kind].types or ())]
INT16_LITERT_ONLY = {"RESIZE_BILINEAR"}


@pytest.mark.parametrize("kind", [kind for kind in INT16_KINDS if kind != "QUANTIZE"])
@settings(max_examples=20)
@given(SEEDS)
def test_int16_operator_equals_its_oracle(kind, seed):
    oracle = run_litert if kind in INT16_LITERT_ONLY else run_tflite_micro
    for actual, expected in run_with_oracle(kind, seed, np.int16, oracle):
        np.testing.assert_array_equal(actual, expected)
