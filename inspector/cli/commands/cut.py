from pathlib import Path
from typing import TYPE_CHECKING

import click

from inspector.cli import options
from inspector.cli.output import print_json, print_lines
from inspector.cli.output_paths import OUTPUT_FILE, check_outputs

if TYPE_CHECKING:
    from inspector.model import Graph


@click.command("cut")
@click.argument("model", type=options.FILE)
@click.option(
    "--at",
    "labels",
    metavar="LAYER",
    required=True,
    multiple=True,
    help="A layer's index, key or output name; repeat for more outputs. For a Vela file, one "
    "NPU operation's index.",
)
@click.option("--with-inputs", is_flag=True, help="Make the layer's inputs outputs too.")
@click.option("--out", required=True, type=OUTPUT_FILE, help="The output, in the format of MODEL.")
@options.json_option
def command(
    model: Path, labels: tuple[str, ...], with_inputs: bool, out: Path, as_json: bool
) -> None:
    """Write a model that ends at a layer, to expose a tensor inside an NPU."""
    from inspector.bisection.cut_files import FUSION_WARNING, write_cut
    from inspector.bisection.results import serialize_tensor_spec
    from inspector.model import load_model
    from inspector.model.cutting import find_layer, get_cut_outputs

    check_outputs()
    graph = load_model(model)
    if graph.is_compiled:
        _cut_compiled_model(graph, labels, with_inputs, out, as_json)
        return
    layers = [find_layer(graph, label).index for label in labels]
    specs = [graph.tensors[index] for index in get_cut_outputs(graph, layers, with_inputs)]
    write_cut(graph, [spec.key for spec in specs], out)
    if as_json:
        outputs = list(map(serialize_tensor_spec, specs))
        print_json(
            {"out": str(out), "layers": layers, "outputs": outputs, "notes": [FUSION_WARNING]}
        )
    else:
        output_lines = (f"  {s.key}  {s.describe()}, {s.nbytes:,} bytes  {s.name}" for s in specs)
        print_lines(
            [f"Wrote {out}. Name each dump after its output:", *output_lines, FUSION_WARNING]
        )


def _cut_compiled_model(
    graph: "Graph", labels: tuple[str, ...], with_inputs: bool, out: Path, as_json: bool
) -> None:
    from dataclasses import asdict

    from inspector.bisection import npu_cuts
    from inspector.core.errors import InspectorError
    from inspector.sim.ethosu.listing import list_npu_operations

    if with_inputs or len(labels) > 1:
        raise InspectorError(
            f"A cut of {graph.name} stops after one operation and exposes the whole arena; give "
            "--at once, without --with-inputs."
        )
    index, listing = npu_cuts.find_stop_index(graph, labels[0]), list_npu_operations(graph)
    npu_cuts.write_truncated_model(graph, index, out)
    operation = listing.operations[index]
    notes = [
        f"Halt {npu_cuts.describe_dump_time(graph, index)}, and dump the first "
        f"{listing.arena_bytes:,} bytes of the tensor arena.",
        npu_cuts.SILICON_WARNING,
    ]
    if as_json:
        fields = {"operation": index, "output": asdict(operation.output), "notes": notes}
        print_json({"out": str(out), "arena_bytes": listing.arena_bytes, **fields})
    else:
        result = f"operation {index} ({operation.kind}), whose result is {operation.output}"
        print_lines([f"Wrote {out}. It stops after {result}.", *notes])
