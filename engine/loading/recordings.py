"""Reads a recording, and rebuilds the steps of each of its ranks and devices."""

import os
from collections import defaultdict
from collections.abc import Iterator

from streamplan.catalog.fitting import DEFAULT
from streamplan.catalog.presets import preset
from streamplan.loading.measured import chip_preset
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.files import read_tasks, read_traces
from streamplan.profiles.device.kineto import DeviceTask, HostCall, Trace
from streamplan.profiles.device.tasks import ASCEND, OWN_SOURCE, UNKNOWN, Tasks
from streamplan.profiles.device.typical import steps_of
from streamplan.profiles.rebuild.steps import RebuiltStep, rebuild_steps

USUAL_GPU = "cuda-a100"


def recorded_steps(path: str | os.PathLike[str], hardware: Hardware | None = None) -> Iterator[tuple[str, RebuiltStep]]:
    """Yield each step with its rank, which may be empty. A trace is preferred to a table, for its launches."""
    found, is_traced, chips = False, False, dict[str | None, Hardware]()

    def rebuilt(rank: str, trace: Trace, steps: list[str] | None = None) -> Iterator[tuple[str, RebuiltStep]]:
        if trace.chip not in chips:
            chips[trace.chip] = hardware or _hardware_of(trace)
        return steps_by_device(rank, trace, chips[trace.chip], steps)

    for rank, trace in read_traces(path):
        is_traced = True
        if trace.on_device and trace.source != OWN_SOURCE:
            for step in rebuilt(rank, trace):
                found = True
                yield step
    for rank, trace, steps in () if is_traced else _tables(path, read_tasks(path)):
        for step in rebuilt(rank, trace, steps):
            found = True
            yield step
    if not found:
        raise InputError(f"{path}: it holds no kernel of a GPU or an NPU; profile with the device's activities on")


def steps_by_device(
    rank: str, trace: Trace, hardware: Hardware, steps: list[str] | None = None
) -> Iterator[tuple[str, RebuiltStep]]:
    """Rebuild the steps of each device of a trace. `steps` names each task's step, if the trace does not."""
    devices: dict[str, list[tuple[DeviceTask, str]]] = defaultdict(list)
    for task, step in zip(trace.tasks, steps or map(trace.step_of, trace.tasks), strict=True):
        if not task.kind.is_sync or task.kind.awaits_peer:  # A wait's duration is what the replay has to find.
            devices[task.device].append((task, step))
    for at, device in enumerate(sorted(devices, key=lambda device: (len(device), device))):
        name = "/".join(filter(None, (rank, str(at) * (len(devices) > 1))))
        tasks, names = zip(*_whole_tasks(devices[device]) if trace.source == ASCEND else devices[device], strict=True)
        yield from ((name, step) for step in rebuild_steps(trace, tasks, names, hardware))


def _whole_tasks(tasks: list[tuple[DeviceTask, str]]) -> list[tuple[DeviceTask, str]]:
    """Join the parts of an NPU's collective, which a trace lists as tasks that overlap on one stream."""
    joined: list[tuple[DeviceTask, str]] = []
    last: dict[str, int] = {}
    for task, step in tasks:
        is_part = task.correlation is None and task.kind.unit != UNKNOWN and not task.kind.cores()
        if is_part and task.stream in last and task.start_ns < (whole := joined[last[task.stream]][0]).end_ns:
            longer = whole._replace(duration_ns=max(whole.end_ns, task.end_ns) - whole.start_ns)
            joined[last[task.stream]] = longer, joined[last[task.stream]][1]
        else:
            last[task.stream] = len(joined)
            joined.append((task, step))
    return joined


def _tables(path: str | os.PathLike[str], tasks: Tasks) -> Iterator[tuple[str, Trace, list[str]]]:
    """Turn each rank of a table or a database into a trace, and name each task's step."""
    if not tasks.timed:
        raise InputError(
            f"{path}: its start times are missing or were rounded, as by a spreadsheet; give the profiler's own file"
        )
    for rank, steps in steps_of(tasks, with_peer_waits=True)[0].items():
        rows = sorted((row for own in steps for row in own), key=tasks.start_ns.__getitem__)
        own = [_task_of(tasks, row) for row in rows]
        names = [tasks.places[tasks.place[row]].step for row in rows]
        spans = {row + 1: ("launch", ns, ns) for row in rows if (ns := tasks.launched_ns.get(row)) is not None}
        spans |= enumerate(tasks.host_waits.get(rank, ()) if spans else (), len(tasks) + 1)
        calls = {key: HostCall(name, "", start, end - start, key) for key, (name, start, end) in spans.items()}
        yield rank, Trace(tasks.source, tasks.chip, tasks.sms, tasks=own, runtime_calls=calls), names


def _task_of(tasks: Tasks, row: int) -> DeviceTask:
    """Make a row's task. Where a table names no streams, collectives are taken to have one of their own."""
    kind, stream = tasks.kinds[tasks.kind[row]], tasks.places[tasks.place[row]].stream
    if kind.is_collective and not stream.isdigit():
        stream = "collectives"
    launch = row + 1 if row in tasks.launched_ns else None
    return DeviceTask(kind, "", stream, tasks.start_ns[row], tasks.duration_ns[row], launch)


def _hardware_of(trace: Trace) -> Hardware:
    """Find the chip's preset. A replay needs only its gap and its events' costs, which another chip can lend."""
    if known := chip_preset(trace.chip):
        return known
    usual = preset(DEFAULT if trace.source == ASCEND else USUAL_GPU)
    chip = f"the chip {quote(trace.chip)} has no preset" if trace.chip else "the recording does not name its chip"
    is_amd = "AMD" in (trace.chip or "") or any(call.name.startswith("hip") for call in trace.runtime_calls.values())
    lent = f"the {'' if is_amd else 'gap and the '}costs of events are those of {usual.name}"
    warn(f"{chip}, so {lent}; give --hardware to choose")
    return Hardware(
        trace.chip or "unnamed chip",
        event_latency_ns=usual.event_latency_ns,
        event_wait_ns=usual.event_wait_ns,
        kernel_gap_ns=0 if is_amd else usual.kernel_gap_ns,  # AMD's profiler starts a queued kernel as the last ends.
        description=f"A chip for which {lent}",
    )
