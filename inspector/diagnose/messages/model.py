"""Sentences on errors that the runtime logged, and on faults of the export."""

from inspector.captures.runtime_errors import RuntimeErrorKind, RuntimeErrorLine
from inspector.core.formatting import format_count

_RUNTIME_ERRORS = {
    RuntimeErrorKind.SCHEMA_VERSION: (
        "the model has schema version {version}, not 3, so its address holds no valid model",
        "Flash the model at the address that the firmware reads, and map external flash first.",
    ),
    RuntimeErrorKind.ARENA_TOO_SMALL: (
        "the tensor arena is too small",
        "Enlarge the arena; `inspector cost` gives the size of the model's activations.",
    ),
    RuntimeErrorKind.OPERATOR_MISSING: (
        "the operator {operator} is not registered",
        "Add it to the op resolver; for CUSTOM in a Vela-compiled model, call AddEthosU().",
    ),
    RuntimeErrorKind.HYBRID_MODEL: (
        "the model has int8 weights but float activations",
        "Convert the model again with full int8 quantization and a representative dataset.",
    ),
    RuntimeErrorKind.NPU_MISMATCH: (
        "the model was compiled for another Ethos-U configuration",
        "Run Vela again with the --accelerator-config of this board's NPU.",
    ),
    RuntimeErrorKind.OPERATOR_FAILED: (
        "operator {layer} failed to {phase}",
        "Read the runtime's preceding line, which names the unsupported type or parameter.",
    ),
    RuntimeErrorKind.ALLOCATION_FAILED: (
        "the tensors could not be allocated",
        "Enlarge the arena, and register every operator of the model.",
    ),
    RuntimeErrorKind.INVOKE_FAILED: (
        "the inference failed",
        "Enable the runtime's error strings to see which operator fails.",
    ),
}


def describe_runtime_error(error: RuntimeErrorLine) -> tuple[str, str]:
    """Return what the runtime reported, and the fix."""
    template, fix = _RUNTIME_ERRORS[error.kind]
    values, detail = error.values, ""
    if "missing" in values:
        detail = f" by at least {format_count(int(values['missing']), 'byte')}"
    elif "npu_log2_macs" in values:
        model_macs, npu_macs = (2 ** int(values[f"{side}_log2_macs"]) for side in ("model", "npu"))
        detail = f" ({model_macs} MACs, where the NPU has {npu_macs})"
    elif values.get("version") in ("-1", "4294967295"):
        detail = ", only erased flash (0xFF)"
    location = f"line {error.line_number} of {error.file_name}"
    return f"the runtime reports in {location} that {template.format_map(values)}{detail}", fix


def describe_shared_scale(scale: float, level_count: int, is_class_index: bool) -> str:
    column = "the class index column" if is_class_index else "boxes in pixels"
    levels = (
        f"only {format_count(level_count, 'level')} above 0" if level_count else "no level but 0"
    )
    losers = "the scores and the normalized boxes" if is_class_index else "the scores"
    return f"{column} and the scores share one scale of {scale:.3g}, which leaves {losers} {levels}"


def describe_score_cap(max_score: float, zero_point: int) -> str:
    return (
        f"no score can exceed {max_score:.2f}, the value of the highest quantized value with the "
        f"output's zero point of {zero_point}"
    )
