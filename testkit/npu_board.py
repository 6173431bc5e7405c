"""A stand-in for an NPU: LiteRT's optimized kernels, with an optional fault in one layer."""

from dataclasses import dataclass, replace

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from inspector.bisection.search import assess_builds
from inspector.case.input_file import create_input_file
from inspector.model import parse_model
from inspector.model.builder import GraphBuilder
from inspector.model.cutting import cut_model, extract_subgraph, get_cut_outputs
from inspector.model.tflite.writer import write_tflite
from inspector.sim import run_layer
from inspector.sim.run import kernel_of


def run_litert(content, *inputs, **options):
    interpreter = Interpreter(model_content=content, num_threads=1, **options)
    interpreter.allocate_tensors()
    for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def create_compiled_model(inputs, outputs):
    """Return a model file like Vela's, with these input and output specs."""
    builder = GraphBuilder()
    io_tensors = [
        [builder.add_tensor(spec.shape, spec.dtype, spec.quantization, spec.name) for spec in specs]
        for specs in (inputs, outputs)
    ]
    builder.add_operator("ethos-u", *io_tensors)
    return create_input_file("net_vela.tflite", write_tflite(builder.build_graph(*io_tensors)))


def _scale_values(values, zero_point, factor):
    dtype_range = np.iinfo(values.dtype)
    return np.clip(
        np.rint((values - float(zero_point)) * factor) + zero_point,
        dtype_range.min,
        dtype_range.max,
    )


def _zero_last_channels(values, zero_point):
    tail = np.arange(values.shape[-1]) >= values.shape[-1] * 7 // 8
    return np.where(tail, zero_point, values)


def _inject_stale_cache_lines(values, zero_point):
    lines = np.random.default_rng(0).random(values.size // 32 + 1) < 0.1
    lines[0] = True
    stale_values = np.roll(values.ravel(), values.size // 3)
    return np.where(lines.repeat(32)[: values.size], stale_values, values.ravel()).reshape(
        values.shape
    )


def _use_first_channel_scale(kernel):
    first = {name: getattr(kernel.rescale, name).ravel()[:1] for name in ("multipliers", "shifts")}
    return replace(kernel, rescale=replace(kernel.rescale, **first))


OUTPUT_FAULTS = {
    "doubled": lambda values, zero_point: _scale_values(values, zero_point, 2),
    "halved": lambda values, zero_point: _scale_values(values, zero_point, 0.5),
    "channel-tail": _zero_last_channels,
    "stale-lines": _inject_stale_cache_lines,
}
KERNEL_FAULTS = {
    "zero-point-ignored": lambda kernel: replace(kernel, input_zero_point=0, padding_value=0),
    "bias-missing": lambda kernel: replace(kernel, bias=0 * kernel.bias),
    "weight-layout": lambda kernel: replace(
        kernel, weights=kernel.weights.T.reshape(kernel.weights.shape)
    ),
    "weights-erased": lambda kernel: replace(kernel, weights=np.full_like(kernel.weights, -1)),
    "channel-scale": _use_first_channel_scale,
    "padding": lambda kernel: replace(kernel, padding_value=0),
}


@dataclass(frozen=True)
class NpuBoard:
    """`tensor_name` is the faulty layer's output, which identifies that layer in any cut."""

    tensor_name: str | None = None
    fault: str | None = None

    @classmethod
    def with_fault(cls, graph, layer, fault):
        return cls(graph.tensors[graph.operators[layer].outputs[0]].name, fault)

    def run(self, content, array):
        """Return the outputs of the model file `content`."""
        graph = parse_model(content, "cut.tflite")
        spec = self.tensor_name and graph.signature.find(self.tensor_name)
        if not spec:
            return run_litert(content, array)
        faulty_tensor = graph.index_by_key[spec.key]
        layer = graph.producers[faulty_tensor].index
        layer_tensors = get_cut_outputs(graph, [layer], with_inputs=True)
        healthy_values = dict(
            zip(layer_tensors, run_litert(cut_model(graph, layer_tensors), array), strict=True)
        )
        if self.fault in OUTPUT_FAULTS:
            faulty_values = OUTPUT_FAULTS[self.fault](
                healthy_values[faulty_tensor], spec.quantization.zero_point
            )
        else:
            tensors = {"input": array} | {
                graph.tensors[i].key: a for i, a in healthy_values.items()
            }
            kernel = KERNEL_FAULTS[self.fault](kernel_of(graph, layer))
            faulty_values = run_layer(graph, layer, tensors, kernel=kernel)[spec.key]
        results = {faulty_tensor: faulty_values.astype(spec.dtype)}
        if other_outputs := [index for index in graph.outputs if index != faulty_tensor]:
            downstream_graph = extract_subgraph(graph, other_outputs, [faulty_tensor])
            downstream_inputs = [array, results[faulty_tensor]][: len(downstream_graph.inputs)]
            results |= zip(
                other_outputs,
                run_litert(write_tflite(downstream_graph), *downstream_inputs),
                strict=True,
            )
        return [results[index] for index in graph.outputs]


def list_faults(graph, layer):
    has_weights = graph.operators[layer].kind in ("CONV_2D", "DEPTHWISE_CONV_2D")
    return [*OUTPUT_FAULTS, *(KERNEL_FAULTS if has_weights else ())]


def run_bisection(graph, array, board, skipped_layers=()):
    """Bisect on `board`, and return the last assessment and the number of builds."""
    builds = []
    while (assessment := assess_builds(graph, array, builds, skipped_layers=skipped_layers)).cut:
        keys = assessment.cut.outputs
        content = cut_model(graph, [graph.index_by_key[key] for key in keys])
        builds.append(dict(zip(keys, board.run(content, array), strict=True)))
    return assessment, len(builds)
