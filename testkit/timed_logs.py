"""Probe logs of a board that calls probe_time."""

from testkit.host_probe import HostProbe

MICROSECONDS, CYCLES, INSTRUCTIONS = range(3)


def build_timed_log(frames, unit=MICROSECONDS, clock_hz=0):
    """Return a log with one frame for each mapping of span name to duration in `frames`."""
    probe = HostProbe()
    for spans in frames:
        probe.frame_begin(0)
        if clock_hz:
            probe.count(b"clock_hz", clock_hz)
        for name, amount in spans.items():
            probe.time(name.encode(), unit, int(amount))
        probe.frame_end()
    return probe.log
