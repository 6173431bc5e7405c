"""The operations of an `ethos-u` operator, as table rows."""

from inspector.diagram.metrics import format_quantity
from inspector.sim.ethosu.listing import DataLocation, OperationSummary

NPU_TITLES = ("#", "Operation", "Output", "Reads", "Writes", "MAC")


def format_npu_row(operation: OperationSummary) -> tuple[str, ...]:
    kernel, output = operation.kernel_size, operation.output
    return (
        str(operation.index),
        operation.kind + (f" {kernel[0]}×{kernel[1]}" if kernel and kernel != (1, 1) else ""),
        f"{output.shape[0]:,} B" if output.layout == "bytes" else "×".join(map(str, output.shape)),
        _format_address(operation.inputs[0]) if operation.inputs else "",
        _format_address(output),
        format_quantity(operation.mac_count) if operation.mac_count else "",
    )


def describe_npu_operation(operation: OperationSummary) -> str:
    weights = f" and {operation.weight_bytes:,} bytes of weights" if operation.weight_bytes else ""
    inputs = ", ".join(map(str, operation.inputs))
    return f"Operation {operation.index} reads {inputs}{weights}, and writes {operation.output}."


def _format_address(location: DataLocation) -> str:
    return f"{location.region}+{location.offset:#x}"
