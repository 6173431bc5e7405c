"""Every fault of the benchmark, by name."""

from testkit.trials.faults import boxes, inputs, layers, outputs

FAULTS = {
    fault.name: fault for module in (inputs, layers, outputs, boxes) for fault in module.FAULTS
}
