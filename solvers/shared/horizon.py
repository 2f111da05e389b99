"""The horizon: the latest time that a one-device model has to represent."""

from streamplan.models.hardware import SLOWDOWN_SCALE
from streamplan.solvers.shared.incumbent import Incumbent


def horizon_ns(incumbent: Incumbent, cap: int) -> int:
    """Return the incumbent's makespan or, if there is none, a makespan that no plan on `cap` streams exceeds.

    At any moment of a plan an op runs or is launched, an event is on its way, or a wait is being paid for, so their sum
    is such a makespan. Plans beyond the horizon are outside a model, but they are slower than its bound too.
    """
    if incumbent.best:
        return incumbent.best.makespan_ns
    problem, hardware = incumbent.problem, incumbent.problem.hardware
    other_streams = min(cap, problem.size) - 1
    work_ns = sum(max(mode.duration_ns for mode in modes) for modes in problem.modes)
    work_ns += work_ns * hardware.scaled_slowdown // SLOWDOWN_SCALE
    waits_ns = problem.size * (hardware.event_latency_ns + hardware.event_wait_ns * other_streams)
    launches_ns = sum(dict(sorted(problem.launches)).values()) + problem.gap_ns * problem.size * bool(problem.launches)
    return work_ns + waits_ns + launches_ns + hardware.stream_overhead_ns * other_streams
