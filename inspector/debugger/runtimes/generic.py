"""Any runtime, given the function that runs an inference and the locations of its tensors."""

from inspector.captures.debugger_commands import PointerVariable
from inspector.case.case import Case
from inspector.case.tensor_location import resolve_symbol
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.debugger.firmware import parse_address, require_elf
from inspector.debugger.layout import AttachOptions, Call, RuntimeLayout
from inspector.debugger.target import DebugTarget

_ST_RUN_FUNCTION = "stai_network_run"


def is_applicable(case: Case, options: AttachOptions) -> bool:
    has_location = options.function or options.input_location or options.output_locations
    return bool(has_location or case.inputs.deployment)


def find_layout(target: DebugTarget, case: Case, options: AttachOptions) -> RuntimeLayout:
    """ST's deployment file supplies the function, and the addresses that its compiler fixed."""
    signature, deployment = case.inputs.board_signature, case.inputs.deployment
    if not signature.outputs:
        raise InspectorError("The tensors' sizes are unknown; give the model or a profile.")
    fixed = {name: hex(value) for name, value in deployment.addresses.items()} if deployment else {}
    locations = {s.key: fixed.get(s.name) for s in (*signature.inputs[:1], *signature.outputs)}
    is_output_count_valid = len(options.output_locations) in (0, len(signature.outputs))
    if options.output_locations and is_output_count_valid:
        locations |= zip((s.key for s in signature.outputs), options.output_locations, strict=True)
    if options.input_location:
        locations["input"] = options.input_location
    function = options.function or (deployment and _ST_RUN_FUNCTION)
    has_outputs = is_output_count_valid and all(locations[spec.key] for spec in signature.outputs)
    if not function or not has_outputs:
        raise InspectorError(
            "The generic runtime needs --function, and --output once for each of the model's "
            f"{format_count(len(signature.outputs), 'output')}."
        )
    inputs = tuple(spec for spec in signature.inputs[:1] if locations[spec.key])
    addresses: dict[str, int | PointerVariable] = {
        spec.key: parse_address(location)
        or resolve_symbol(require_elf(case), location, spec.nbytes)
        for spec in (*inputs, *signature.outputs)
        if (location := locations[spec.key])
    }
    address = parse_address(function) or require_elf(case).get_symbol(function).address
    return RuntimeLayout(None, inputs, (Call(address & ~1, {}, signature.outputs),), addresses)
