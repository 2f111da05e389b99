"""Adds the tasks of a Chrome trace to a profile's columns."""

from streamplan.profiles.device.kineto import Trace
from streamplan.profiles.device.tasks import OWN_SOURCE, TaskPlace, Tasks


def add_trace(trace: Trace, tasks: Tasks, rank: str) -> None:
    """Add a trace's tasks. Each of its devices counts as a rank."""
    tasks.source, tasks.chip, tasks.sms = trace.source, tasks.chip or trace.chip, tasks.sms or trace.sms
    is_one_run = trace.source == OWN_SOURCE and len(trace.steps) == 1
    tasks.run_ns = (trace.steps[0].start_ns, trace.steps[0].end_ns) if is_one_run else None
    devices = sorted({task.device for task in trace.tasks}, key=lambda device: (len(device), device))
    ranks = {device: "/".join(filter(None, (rank, str(at) * (len(devices) > 1)))) for at, device in enumerate(devices)}
    for task in trace.tasks:
        tasks.add(task.kind, TaskPlace(ranks[task.device], trace.step_of(task), task.stream))
        tasks.start_ns.append(task.start_ns)
        tasks.duration_ns.append(task.duration_ns)
    tasks.total_us += trace.total_us
