"""Simulates a valid plan once, for everything that draws or explains it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from streamplan.analysis.causes import Causes
from streamplan.analysis.critical_path import PathStep, critical_path
from streamplan.analysis.holding import Levels
from streamplan.models.checker import check_plan
from streamplan.models.core_limits import with_exact_limits
from streamplan.models.errors import InvalidPlanError
from streamplan.models.execution import Execution
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.placement import Placement
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.result import Result
from streamplan.models.usage import activations, overflow
from streamplan.models.values import show_bytes


class Lane(NamedTuple):
    """A row of a timeline: a stream, or the link from `device` to `target`."""

    title: str
    device: int
    target: int | None
    tasks: Sequence[int]


class Playback:
    """A plan's simulated run, with its lanes, critical path and use of pools.

    Tasks are numbered as in `Timeline`: the graph's ops, then the plan's transfers.
    """

    def __init__(self, graph: Graph, hardware: Hardware, plan: Plan) -> None:
        self.graph, self.hardware, self.plan = graph, hardware, with_exact_limits(graph, hardware, plan)
        objective = plan.request.objective if plan.request else "latency"
        self.verdict = check_plan(graph.untimed(), hardware, plan, objective=objective, with_usage=True)
        if self.verdict.timeline is None:
            raise InvalidPlanError(f"the plan is not valid: {self.verdict.reason}")
        self.timeline = self.verdict.timeline
        self.placement = Placement(graph, hardware, plan)
        self.execution = Execution(self.placement)

    @property
    def value_ns(self) -> int:
        return self.verdict.value_ns

    @property
    def is_throughput(self) -> bool:
        return self.verdict.period_ns is not None

    @cached_property
    def broken_promise(self) -> str | None:
        """Why `check` refuses a plan that runs all the same: it breaks its capacity, its order or a constraint."""
        request = self.plan.request or Request(capacity="queue")
        if (request.capacity, request.order) == ("queue", "free") and not self.graph.constraints:
            return None
        return check_plan(self.graph, self.hardware, self.plan, capacity=request.capacity, order=request.order).reason

    @property
    def breaks_memory(self) -> bool:
        """Whether activations overflow a device, though the plan's request does not ignore them."""
        return not (self.plan.request and self.plan.request.ignore_activations) and bool(overflow(self.verdict.usage))

    @cached_property
    def stored_result(self) -> Result | None:
        """The plan's own result, if it still speaks of this graph, this hardware and this plan."""
        plan, stored, now = self.plan, self.plan.result, self.verdict
        if stored is None or (plan.graph_digest, plan.hardware) != (self.graph.digest, self.hardware):
            return None
        if (stored.makespan_ns, stored.period_ns) != (now.makespan_ns, now.period_ns) or self.broken_promise:
            return None
        return stored if (stored.lower_bound_ns or 0) <= self.value_ns and not self.breaks_memory else None

    @property
    def original_single_stream_ns(self) -> int | None:
        """The recorded one-stream time of the graph before the solve could fuse, split or compress it."""
        request, stored = self.plan.request, self.stored_result
        return stored.single_stream_ns if stored and request and request.may_derive else None

    def name(self, task: int) -> str:
        if (number := task - len(self.graph.ops)) < 0:
            return self.graph.ops[task].name
        size = show_bytes(self.execution.transfer_bytes[number])
        return f"transfer {number}: {self.cargo[number]} to device {self.plan.transfers[number].target} ({size})"

    @cached_property
    def tensors(self) -> Sequence[Sequence[tuple[str, int]]]:
        """For each transfer, its payloads as (name, bytes), the largest first. They are named after their producers."""
        found: list[dict[Hashable, tuple[str, int]]] = [{} for _ in self.plan.transfers]
        carrier = {pair: at for at, transfer in enumerate(self.plan.transfers) for pair in transfer.edges}
        for at, edge in enumerate(self.graph.edges if carrier else ()):
            if (number := carrier.get((edge.source, edge.target))) is not None:
                name = edge.tensor or edge.source
                name = name if edge.source in name else f"{edge.source}:{name}"
                found[number][at if edge.tensor is None else (edge.source, edge.tensor)] = name, edge.size_bytes
        return [sorted(payloads.values(), key=lambda payload: -payload[1]) for payloads in found]

    @cached_property
    def cargo(self) -> Sequence[str]:
        """What each transfer carries, in a few words. One that only orders collectives is named after the first."""
        return [
            (tensors[0][0] if tensors else transfer.edges[0][0]) + f" and {len(tensors) - 1} more" * (len(tensors) > 1)
            for transfer, tensors in zip(self.plan.transfers, self.tensors, strict=True)
        ]

    @cached_property
    def lanes(self) -> Sequence[Lane]:
        """The rows of the timeline, by device: its streams that have ops, numbered from 0, then its outgoing links."""
        rows: dict[int, list[Lane]] = defaultdict(list)
        for stream, ops in zip(self.plan.streams, self.placement.streams, strict=True):
            if ops:
                prefix = f"device {stream.device}, " if self.verdict.devices > 1 else ""
                rows[stream.device].append(Lane(f"{prefix}stream {len(rows[stream.device])}", stream.device, None, ops))
        sent: dict[tuple[int, int], list[int]] = defaultdict(list)
        for task, transfer in enumerate(self.plan.transfers, len(self.graph.ops)):
            sent[transfer.source, transfer.target].append(task)
        for (source, target), tasks in sorted(sent.items()):
            rows[source].append(Lane(f"link {source} to {target}", source, target, tasks))
        return [lane for device in sorted(rows) for lane in rows[device]]

    @cached_property
    def lane_of(self) -> Mapping[int, int]:
        return {task: at for at, lane in enumerate(self.lanes) for task in lane.tasks}

    @cached_property
    def transfer_arrows(self) -> Sequence[tuple[int, int]]:
        """The pairs (producer, transfer) and (transfer, consumer). Those of events are `placement.events`."""
        ops, execution = len(self.graph.ops), self.execution
        pairs = ((other, task) for task, earlier in enumerate(execution.before) for other in earlier)
        return list(dict.fromkeys(pair for pair in pairs if (pair[0] < ops) != (pair[1] < ops)))

    @cached_property
    def causes(self) -> Causes:
        return Causes(self.execution, self.timeline)

    @cached_property
    def critical_path(self) -> Sequence[PathStep]:
        return critical_path(self.causes)

    @cached_property
    def on_path(self) -> frozenset[int]:
        return frozenset(step.task for step in self.critical_path)

    @property
    def pool_use(self) -> Mapping[tuple[int, str], Levels]:
        """The units held, by (device, pool), for the pools that some op demands."""
        return self.causes.holding.levels

    @cached_property
    def activation_bytes(self) -> Mapping[int, Levels]:
        """The live activations over time, by device. Weights and state come on top, in `verdict.usage`."""
        return activations(self.execution, self.timeline)


def merged(spans: Iterable[tuple[int, int]], gap_ns: float = 0) -> list[tuple[int, int]]:
    """Merge intervals that touch, or are less than `gap_ns` apart. Empty ones are dropped."""
    joined: list[tuple[int, int]] = []
    for start, finish in sorted(span for span in spans if span[0] < span[1]):
        if joined and (start <= joined[-1][1] or start - joined[-1][1] < gap_ns):
            joined[-1] = joined[-1][0], max(finish, joined[-1][1])
        else:
            joined.append((start, finish))
    return joined
