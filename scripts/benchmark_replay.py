"""Holds the execution rules against recordings, and fits their constants. docs/internals/accuracy.md has the results.

    python scripts/benchmark_replay.py FOLDER...

It takes every NVIDIA trace and Ascend profile under the folders. Each trace is replayed with the constants that the
other files give. It also takes `ios_five_op_example_ms.csv` and `a100_corun_on_disjoint_sms.csv`, if they are there.
"""

import argparse
import csv
import math
import re
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import NamedTuple

import streamplan
from streamplan import Event, Graph, Hardware, Op, Plan, ReplayedStep, Stream
from streamplan.analysis.replay import replay_step
from streamplan.loading.recordings import steps_by_device
from streamplan.models.checker import check_plan
from streamplan.profiles.device.files import read_traces
from streamplan.profiles.device.kineto import DeviceTask, Trace
from streamplan.profiles.device.tasks import ASCEND, CUDA

GPU = streamplan.load_hardware("cuda-a100")
MAX_GAP_NS = 30_000
MIN_KERNEL_NS = 10_000
MIN_SAMPLES = 5
SLOWDOWNS = [step / 50 for step in range(21)]


class Pair(NamedTuple):
    """A kernel that ran beside one other for nearly all of its time, and that also ran alone."""

    alone_ns: int
    measured_ns: int
    cores: int
    other_cores: int
    other_ns: int
    """What was left of the other when it started."""
    sms: int


@dataclass
class Recording:
    name: str
    traces: list[tuple[str, Trace]] = field(default_factory=list)
    gaps_ns: list[int] = field(default_factory=list)
    launches_ns: list[int] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)

    def replayed(self, hardware: Hardware) -> list[ReplayedStep]:
        return [replay_step(*step) for rank, trace in self.traces for step in steps_by_device(rank, trace, hardware)]


def read(path: Path) -> Recording:
    recording = Recording(path.name.partition(".")[0])
    for rank, trace in read_traces(path, with_args=True):
        if trace.on_device and trace.source != ASCEND and "AMD" not in (trace.chip or ""):
            streams: dict[tuple[str, str], list[DeviceTask]] = defaultdict(list)
            for task in trace.tasks:
                streams[task.device, task.stream].append(task)
            recording.gaps_ns += [gap for tasks in streams.values() for gap in queued_gaps(trace, tasks)]
            calls = sorted({call.start_ns for task in trace.tasks if (call := trace.launch_of(task))})
            recording.launches_ns += [second - first for first, second in pairwise(calls)]
            recording.pairs += overlapped(trace, list(streams.values()))
            recording.traces.append((rank, replace(trace, operators=[])))
    return recording


def queued_gaps(trace: Trace, tasks: Sequence[DeviceTask]) -> Iterator[int]:
    """Yield the gaps of one stream before the tasks that had been launched in good time."""
    for first, second in pairwise(tasks):
        call, gap_ns = trace.launch_of(second), second.start_ns - first.end_ns
        if call and call.end_ns < first.end_ns - MAX_GAP_NS and 0 <= gap_ns < MAX_GAP_NS:
            yield gap_ns


def overlapped(trace: Trace, streams: Sequence[Sequence[DeviceTask]]) -> Iterator[Pair]:
    """Yield a typical overlapped run of each kernel. Runs are matched by name, grid, block and shapes."""
    kernels = [[task for task in tasks if task.kind.unit == CUDA] for tasks in streams]
    alone, beside = defaultdict(list), defaultdict(list)
    for own in kernels:
        for task in (task for task in own if task.duration_ns >= MIN_KERNEL_NS and not task.kind.is_collective):
            shapes = [call.args.get("Input Dims") for call in trace.operators_of(task)[-1:]]
            key = task.kind, str((task.args.get("grid"), task.args.get("block"), shapes))
            others = [other for tasks in kernels if tasks is not own for other in during(tasks, task)]
            if not others:
                alone[key].append(task.duration_ns)
            elif len(others) == 1 and shared_ns(task, others[0]) >= 0.9 * task.duration_ns:
                beside[key].append((task, others[0]))
    sms = trace.sms or GPU.resources["sm"]
    for key, runs in beside.items():
        if (times := alone[key]) and max(times) < 1.5 * min(times):
            task, other = sorted(runs, key=lambda run: run[0].duration_ns)[len(runs) // 2]
            cores = (max(1, min(one.kind.blocks, sms)) for one in (task, other))
            yield Pair(round(median(times)), task.duration_ns, *cores, other.end_ns - task.start_ns, sms)


def during(tasks: Sequence[DeviceTask], task: DeviceTask) -> Sequence[DeviceTask]:
    first = bisect_right(tasks, task.start_ns, key=lambda other: other.end_ns)
    last = bisect_right(tasks, task.end_ns - 1, key=lambda other: other.start_ns)
    return [other for other in tasks[first:last] if other.device == task.device]


def shared_ns(first: DeviceTask, second: DeviceTask) -> int:
    return min(first.end_ns, second.end_ns) - max(first.start_ns, second.start_ns)


def fitted(recordings: Iterable[Recording]) -> Hardware:
    """Fit the gap and the launch. Each recording has one vote, since they differ more by machine than by chip.

    The profiler slows the host, so a launch is taken from the quickest tenth of the intervals between launches.
    """
    recordings = list(recordings)
    gaps = [fmean(one.gaps_ns) for one in recordings if len(one.gaps_ns) >= MIN_SAMPLES]
    launches = [quantiles(one.launches_ns, n=10)[0] for one in recordings if len(one.launches_ns) >= MIN_SAMPLES]
    return replace(GPU, kernel_gap_ns=round(median(gaps or [0])), launch_ns=round(median(launches or [0])))


def error(pairs: Iterable[tuple[float, float]]) -> str:
    """Format the median error of some (predicted, measured) pairs."""
    errors = [abs(predicted / measured - 1) for predicted, measured in pairs if measured]
    return f"{median(errors):.1%}" if errors else "-"


def foretold(steps: Sequence[ReplayedStep]) -> Iterator[tuple[int, int]]:
    """Predict each step from its rank's others: the graph of the nearest, with their mean durations and launches."""
    for at, step in enumerate(steps):
        others = [other for other in [*steps[:at][::-1], *steps[at + 1 :]] if other.rank == step.rank]
        if others and (hardware := others[0].plan.hardware):
            twins = defaultdict(list)
            for op in (op for other in others for op in other.graph.ops):
                twins[op.name].append(op)
            ops = [
                replace(
                    op,
                    duration_ns=round(fmean(twin.duration_ns for twin in twins[op.name])),
                    launch_ns=round(fmean(twin.launch_ns or 0 for twin in twins[op.name])),
                )
                for op in others[0].graph.ops
            ]
            yield (
                check_plan(replace(others[0].graph, ops=tuple(ops)), hardware, others[0].plan).makespan_ns,
                step.measured_ns,
            )


def step_row(name: str, steps: Sequence[ReplayedStep], gapless: Sequence[ReplayedStep]) -> list[str]:
    return [
        name,
        f"{sum(step.host_bound for step in steps)} of {len(steps)}",
        error((step.simulated_ns, step.measured_ns) for step in steps),
        error((step.device_only_ns, step.measured_ns) for step in steps if not step.host_bound),
        error((step.simulated_ns, step.measured_ns) for step in gapless),
        error((step.device_only_ns, step.measured_ns) for step in steps),
        error(foretold(steps)),
    ]


def predicted_ns(pair: Pair, shares: bool, slowdown: float) -> int:
    """Simulate a kernel that becomes ready while the other runs, and return the time until it ends."""
    hardware = Hardware(resources={"sm": pair.sms}, shared_pools=["sm"] * shares, overlap_slowdown=slowdown)
    ops = Op("other", pair.other_ns, {"sm": pair.other_cores}), Op("own", pair.alone_ns, {"sm": pair.cores})
    timeline = check_plan(Graph(ops), hardware, Plan((Stream(("other",)), Stream(("own",))))).timeline
    assert timeline is not None
    return timeline.finish_ns[1]


def best_slowdown(recordings: Sequence[Recording]) -> float:
    def misfit(slowdown: float) -> float:
        return sum(
            fmean(abs(math.log(predicted_ns(pair, True, slowdown) / pair.measured_ns)) for pair in one.pairs)
            for one in recordings
        )

    return min(SLOWDOWNS, key=misfit)


def overlap_rows(recordings: Sequence[Recording]) -> Iterator[list[str]]:
    pooled: list[list[tuple[int, int]]] = [[], [], [], []]
    for one in recordings:
        slowdown = best_slowdown([other for other in recordings if other is not one])
        rules = (False, 0.0), (True, 0.0), (True, slowdown)
        columns = [[(pair.alone_ns, pair.measured_ns) for pair in one.pairs]]
        columns += [[(predicted_ns(pair, *rule), pair.measured_ns) for pair in one.pairs] for rule in rules]
        pooled = [some + more for some, more in zip(pooled, columns, strict=True)]
        yield [one.name, str(len(one.pairs)), *map(error, columns), f"{slowdown:.2f}"]
    yield ["all", str(len(pooled[0])), *map(error, pooled), f"{best_slowdown(recordings):.2f}"]


def ios_rows(path: Path) -> Iterator[list[str]]:
    """Simulate IOS's schedule, whose stages follow each other, from the times of its five ops alone."""
    with path.open(newline="") as file:
        rows = [(row["schedule"], row["stage_ops"].split(), float(row["ms"]) * 1e6) for row in csv.DictReader(file)]
    graph = Graph(tuple(Op(ops[0], round(ns)) for schedule, ops, ns in rows if schedule == "sequential"))
    stages = [ops for schedule, ops, _ in rows if schedule == "parallel"]
    streams = [tuple(ops[at] for ops in stages if at < len(ops)) for at in range(max(map(len, stages)))]
    events = [
        Event(first, second)
        for before, after in pairwise(stages)
        for at, first in enumerate(before)
        for to, second in enumerate(after)
        if at != to
    ]
    single, parallel = Plan((Stream(tuple(graph.index)),)), Plan(tuple(map(Stream, streams)), tuple(events))
    measured = [sum(ns for schedule, _, ns in rows if schedule == name) for name in ("sequential", "parallel")]
    gain = measured[0] / measured[1]
    for name, hardware in (("the preset", GPU), ("without the slow-down", replace(GPU, overlap_slowdown=0))):
        one, two = (check_plan(graph, hardware, plan).makespan_ns for plan in (single, parallel))
        yield [name, f"{gain:.2f}x", f"{one / two:.2f}x", error([(one / two, gain)]), error([(two, measured[1])])]


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def step_rows(recordings: Sequence[Recording], profiles: Sequence[Path]) -> Iterator[list[str]]:
    for one in recordings:
        hardware = fitted(other for other in recordings if other is not one)
        yield step_row(one.name, one.replayed(hardware), one.replayed(replace(hardware, kernel_gap_ns=0)))
    for path in profiles:
        try:
            yield step_row(path.name, streamplan.replay(path).steps, [])
        except streamplan.InputError as refusal:
            print(f"Left out: {refusal}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    files = [file for folder in parser.parse_args().folders for file in sorted(folder.rglob("*")) if file.is_file()]
    warnings.simplefilter("ignore", streamplan.StreamplanWarning)
    profiles = [file for file in files if re.match(r"kernel_details|op_summary|trace_view|.*\.db$", file.name)]
    traces = [file for file in files if re.search(r"\.(json|json\.gz|tar\.gz)$", file.name) and file not in profiles]
    recordings = [one for one in map(read, traces) if one.traces]
    constants = fitted(recordings)
    print(f"From {len(recordings)} recordings: kernel_gap_us {constants.kernel_gap_ns / 1000}, ", end="")
    print(f"launch_us {constants.launch_ns / 1000}")
    header = (
        "recording",
        "host-bound",
        "replay",
        "device only, if not host-bound",
        "no gap",
        "no host",
        "from other steps",
    )
    table("The median error of a step's time.", header, step_rows(recordings, profiles))
    if len(with_pairs := [one for one in recordings if len(one.pairs) >= MIN_SAMPLES]) > 1:
        header = "recording", "kernels", "as alone", "waits for its cores", "starts on free cores", "and slowed", "by"
        table("The median error of an overlapped kernel's time, from its time alone.", header, overlap_rows(with_pairs))
    for path in (file for file in files if file.name == "a100_corun_on_disjoint_sms.csv"):
        with path.open(newline="") as file:
            factors = [float(row[key]) for row in csv.DictReader(file) for key in row if key.startswith("slowdown")]
        print(f"\nTwo workloads on separate SMs: overlap_slowdown {median(factors) - 1:.2f}")
    for path in (file for file in files if file.name == "ios_five_op_example_ms.csv"):
        table(
            "IOS's five ops.", ["rules", "measured gain", "simulated", "its error", "the time's error"], ios_rows(path)
        )


if __name__ == "__main__":
    main()
