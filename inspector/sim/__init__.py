"""The reference simulator: bit-exact TensorFlow Lite Micro arithmetic that keeps every layer."""

from inspector.sim.run import resume, run_layer, simulate
from inspector.sim.support import why_not_simulated
from inspector.sim.trace import trace_layer

__all__ = ["resume", "run_layer", "simulate", "trace_layer", "why_not_simulated"]
