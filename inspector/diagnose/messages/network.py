"""Sentences about the segment from the source or the input to the output."""

from collections.abc import Sequence

from inspector.core.tensor import Tensor
from inspector.diagnose.fits.network import NetworkFit, select_valid_values


def describe_tensors(tensors: Sequence[Tensor], noun: str) -> str:
    count = sum(select_valid_values(tensor).size for tensor in tensors)
    return f"all {count:,} {noun} {'bytes' if tensors[0].spec.dtype.itemsize == 1 else 'values'}"


def describe_evidence(fit: NetworkFit, tensor_description: str) -> str:
    if fit.is_exact:
        return f"replaying that reproduces {tensor_description}"
    return (
        f"replaying that correlates {fit.cosine:.2f} with the board's error, against "
        f"{fit.benign_cosine:.2f} for any healthy board, and leaves only benign variation"
    )


def describe_residual(fit: NetworkFit, noun: str, is_input_known: bool) -> str:
    """State the size of the residual, and the detection that changed most."""
    causes = "rounding gives" if is_input_known else "resizing, JPEG and rounding give"
    text = (
        f"the board's {noun} differs from the reference by {fit.excess.size:.1f}× the most that "
        f"other {causes}"
    )
    if (change := fit.score_change) and change.is_changed:
        detection = f"a detection of {change.label}"
        if change.actual < 0.05:
            return f"{text}, and {detection} with a score of {change.expected:.2f} has vanished"
        return f"{text}, and {detection} scores {change.actual:.2f}, not {change.expected:.2f}"
    return text


def describe_closest_fault(fit: NetworkFit) -> str:
    if not fit.closest or fit.closest_cosine < max(0.4, fit.benign_cosine):
        return ""
    faults = " and ".join(fault.description for fault in fit.closest.faults)
    return f". The closest known fault (correlation {fit.closest_cosine:.2f}) is that {faults}"
