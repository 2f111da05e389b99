"""Loads a graph from PyTorch's recordings of a run, without the model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from streamplan.catalog.presets import preset
from streamplan.formats.documents import stem
from streamplan.formats.tar_archive import as_folder
from streamplan.loading.measured import chip_preset, hardware_of, pools_of
from streamplan.loading.recordings import USUAL_GPU, steps_by_device
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.files import read_traces
from streamplan.profiles.device.kineto import Trace
from streamplan.profiles.device.tasks import Tasks
from streamplan.profiles.device.trace import add_trace
from streamplan.profiles.device.typical import ProfileStep, TimedTask, typical_step
from streamplan.profiles.execution.finding import execution_traces, same_process, traces_beside
from streamplan.profiles.execution.graph import MIN_PAIRED_SHARE, calls_of_one_step, execution_graph, paired_share
from streamplan.profiles.execution.nodes import read_nodes
from streamplan.profiles.execution.timing import typical_calls, with_least_collectives
from streamplan.profiles.guessed import device_graph, host_graph
from streamplan.system.collector import collector_relaxed

_LENT = (
    *("event_latency_ns", "event_wait_ns", "stream_overhead_ns", "max_streams"),
    *("kernel_gap_ns", "launch_ns", "captured", "shared_pools", "overlap_slowdown"),
)


def traced_graph(source: str, profiles: Sequence[str], chosen: Hardware | None, force: bool) -> Graph:
    """Build one step's graph. Its edges are an execution trace's if there is one, and else they are guessed.

    The two kinds of trace may be given in either order, or in one folder. One that is not given is looked for beside
    the other, and taken only if the same process wrote it. Of several ranks, the first is planned.
    """
    if len(profiles) > 1:
        raise InputError(f"{source} is a recording of one run, so it takes one --profile; leave out the others")
    with ExitStack() as stack, collector_relaxed():
        paths = [stack.enter_context(as_folder(Path(one))) for one in (source, *profiles)]
        executions = {file: process for path in paths for file, process in execution_traces(path).items()}
        found = [[trace for _, trace in read_traces(path) if trace.tasks] for path in paths if path not in executions]
        traces, is_given = next(filter(None, found[::-1]), []), bool(executions)
        if profiles and not (executions and traces):
            raise InputError(
                f"{source} and {profiles[0]} are not an execution trace and a trace of torch.profiler with tasks; "
                "give one of each"
            )
        if not executions:
            executions = {
                file: one for other in traces_beside(paths[0]) for file, one in execution_traces(other).items()
            }
        elif not traces:
            traces, is_given = [trace for file in traces_beside(paths[0]) for _, trace in read_traces(file)], False
        pairs = list(same_process(executions, traces)) or [(file, traces[0]) for file in executions if is_given]
        if pairs:
            graph = _from_pairs(pairs, traces, source, chosen, force)
        elif execution_traces(paths[0]):
            raise InputError(
                f"{source}: an execution trace has no durations; give torch.profiler's trace of the run as --profile"
            )
        elif traces:
            graph = _from_trace_alone(traces[0], source, chosen)
        else:
            raise InputError(f"{source}: it holds no trace with a task in it; give the model, or a trace of its run")
    return replace(graph, name=stem(source))


def _from_pairs(
    pairs: Sequence[tuple[Path, Trace]], traces: Sequence[Trace], where: str, chosen: Hardware | None, force: bool
) -> Graph:
    """Plan the first pair whose calls agree. One process may have recorded several models."""
    best = 0.0
    for file, trace in pairs:
        roots = read_nodes(file)
        calls = calls_of_one_step(roots, file)
        names, pools = [call.name for call in calls], pools_of(trace, chosen)
        timed, step = typical_calls(trace, names, pools)
        best = max(best, share := paired_share(calls, timed))
        if not step.kernels or (share < MIN_PAIRED_SHARE and not force):
            continue
        others = [other for other in traces if other.rank not in (None, trace.rank)]
        timed = with_least_collectives(timed, [typical_calls(other, names, pools)[0] for other in others])
        if len({task.device for task in trace.tasks}) > 1:
            warn(f"{where}: the run used several devices, and their ops are planned as if on one")
        graph = execution_graph(roots, calls, timed, _hardware(trace, where, chosen), where)
        rank = f"rank {trace.rank}, " if others else ""
        basis = f"{rank}{step.basis}, {int(100 * share)}% of the calls matched to the execution trace {file.name}"
        add_trace(trace, tasks := Tasks(), "")
        return replace(
            graph, measured_on=f"{step.source} ({basis})", host_bound_ns=typical_step(tasks, {}).host_bound_ns
        )
    raise InputError(
        f"{where}: only {int(100 * best)}% of the calls in the execution trace and the profiler's trace agree; "
        "record both in one run, with the CPU's activities on, or add --force"
    )


def _from_trace_alone(trace: Trace, where: str, chosen: Hardware | None) -> Graph:
    hardware = _hardware(trace, where, chosen)
    if trace.on_device:
        rebuilt = list(steps_by_device("", trace, hardware))
        steps = [step for device, step in rebuilt if device == rebuilt[0][0]]
        if not steps:
            raise InputError(f"{where}: it holds no kernel; profile again, with the device's activities on")
        graph = device_graph(steps, hardware, pools_of(trace, chosen), trace.source)
    else:
        graph = host_graph(trace, hardware)
    warn(
        f"{where}: a trace alone shows no data dependencies, so its edges are guessed from the order in which things "
        "ran; to plan with the true ones, record PyTorch's execution trace beside it"
    )
    return graph


def _hardware(trace: Trace, where: str, chosen: Hardware | None) -> Hardware:
    """Choose the hardware. Every duration is measured, so a GPU with no preset needs only its count of cores."""
    if chosen or chip_preset(trace.chip) or not (trace.chip and trace.sms):
        kernels = [TimedTask(kind, 0) for kind in {task.kind for task in trace.tasks}]
        return hardware_of(where, ProfileStep(kernels, trace.source, trace.chip), chosen)
    usual = preset(USUAL_GPU)
    warn(
        f"the chip {quote(trace.chip)} has no preset, so it gets its own {trace.sms} SMs and the costs of streams and "
        f"events of {usual.name}; give --hardware to choose"
    )
    own = Hardware(trace.chip, resources={"sm": trace.sms}, description=f"With the streams and events of {usual.name}")
    return replace(own, **{name: getattr(usual, name) for name in _LENT})
