"""Finds simple proofs that a user's constraints cannot be met, with no search."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.heuristics.bounds.plain import paths_with_events
from streamplan.heuristics.structure.constraints import Numbered, joined, order_keeping, sharing_a_device
from streamplan.heuristics.structure.deadlines import latest_ends_ns
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.stream_groups import stream_groups
from streamplan.models.errors import InputError, listing, quote
from streamplan.models.graph import Graph
from streamplan.models.request import Request
from streamplan.models.targets import stages_for
from streamplan.models.values import counted, show_us


def require_plannable(graph: Graph, request: Request) -> None:
    """Refuse a request under which a constraint would lose its meaning."""
    for one in graph.constraints:
        if request.split_tensors:
            raise InputError(f"--split-tensors replaces ops by their shards, so it cannot keep {one}; drop one of them")
        if one.kind == "deadline" and request.objective == "throughput" and request.devices[-1] > 1:
            raise InputError(f"a plan for throughput on several devices has no times for {one}; plan for latency")


def claim_on_any_devices(board: Scoreboard) -> None:
    """Mark the rows that the constraints rule out, however the ops are mapped."""
    graph, widest = board.graph, board.cells[-1]
    for reason in _Contradictions(board).reasons():
        board.claim_impossible(widest, reason)
        return
    for one in graph.constraints:
        count = len(one.ops)
        if one.kind == "different_devices":
            limit, reason = board.hardware.device_count, f"{one} needs {count} devices"
            if limit is not None and count > limit:
                board.claim_impossible(widest, f"{reason}, and device_count is {limit}")
            fewer = Cell(min(count - 1, widest.devices), widest.streams)
            board.claim_impossible(fewer, f"{reason}; allow them with --devices {count}")
        for cell in board.cells if one.kind == "different_streams" else ():
            if count > cell.devices * board.usable_streams(cell.streams):
                board.claim_impossible(cell, f"{one} needs {count} streams; allow more")


class _Contradictions:
    """Ops are numbered in the graph order."""

    def __init__(self, board: Scoreboard) -> None:
        self.board, graph = board, board.graph
        self.ops = [graph.ops[at] for at in graph.order]
        self.numbered = Numbered(graph.constraints, [op.name for op in self.ops])
        number = sorted(range(len(self.ops)), key=graph.order.__getitem__)
        self.before: list[list[int]] = [[] for _ in self.ops]
        self.waits_for: list[list[int]] = [[] for _ in self.ops]
        """The edges that a plan orders even on one device."""
        for source, target, _, _ in graph.dependencies:
            self.before[number[target]].append(number[source])
            if source not in graph.streamless:
                self.waits_for[number[target]].append(number[source])

    def reasons(self) -> Iterator[str]:
        numbered = self.numbered
        if numbered.ordered and order_keeping(self.waits_for, numbered.ordered) is None:
            yield "that order closes a cycle with the graph's edges or another order"
        request = self.board.request
        is_fixed = stages_for(request.target) or (request.order == "fixed" and self.board.usable_streams() == 1)
        for first, second in numbered.ordered if is_fixed else ():
            if first > second:
                yield _against_graph_order(self.ops[first].name, self.ops[second].name)
        for pair in self._split(numbered.together, numbered.apart):
            yield f"{pair} must share a stream, and must not"
        for ops in numbered.together:
            if (
                len(labels := list(dict.fromkeys(self.ops[op].stream for op in ops if self.ops[op].stream is not None)))
                > 1
            ):
                yield f"the labels {listing(labels[:2], ' and ')} would have to share a stream"
        if request.devices[-1] > 1:
            yield from self._on_devices()
        yield from self._too_soon()

    def _split(self, together: Sequence[Sequence[int]], apart: Sequence[Sequence[int]]) -> Iterator[str]:
        """Name the pairs of ops that are in one of the disjoint sets `together`, and in one of the sets `apart`."""
        home = {op: ops[0] for ops in together for op in ops}
        for ops in apart:
            for pair in pairwise(sorted(ops, key=lambda op: home.get(op, op))):
                if home.get(pair[0], pair[0]) == home.get(pair[1], pair[1]):
                    yield listing([self.ops[op].name for op in pair], " and ")

    def _on_devices(self) -> Iterator[str]:
        alike: dict[object, list[int]] = {}
        for at, op in enumerate(self.ops):
            for key in (("group", op.group), ("device", op.device)):
                if key[1] is not None:
                    alike.setdefault(key, []).append(at)
        shared = joined([*alike.values(), *sharing_a_device(self.numbered, self.before)])
        hint = " (an order or an exclusion holds between devices only along edges)"
        hint *= bool(self.numbered.ordered or self.numbered.exclusive)
        for pair in self._split(shared, self.numbered.sets("different_devices")):
            yield f"{pair} must share a device{hint}, and must not"
        for ops in shared:
            if (
                len(pins := {self.ops[op].device: self.ops[op].name for op in ops if self.ops[op].device is not None})
                > 1
            ):
                yield f"{listing([*pins.values()][:2], ' and ')} must share a device{hint}, and are pinned to two"

    def _too_soon(self) -> Iterator[str]:
        hardware, due_ns, ends = self.board.hardware, self.numbered.due_ns, list[int]()
        fastest = max(hardware.distinct_devices(1), key=hardware.speed_of)
        for at, op in enumerate(self.ops[: 1 + max(due_ns, default=-1)]):
            least_ns = min(ns for ns, _ in op.modes_on({})[: None if self.board.request.core_limits else 1])
            start_ns = max((ends[other] for other in self.waits_for[at]), default=0)
            ends.append(start_ns + hardware.duration_on(fastest, least_ns))
            if ends[at] > due_ns.get(at, ends[at]):
                yield f"{quote(op.name)} cannot finish before {show_us(ends[at])}"


def _against_graph_order(first: str, second: str) -> str:
    return f"the runtime keeps the graph order, which has {quote(second)} before {quote(first)}"


def claim_on_one_device(board: Scoreboard, problem: Problem) -> None:
    """Mark the rows that the constraints rule out on the problem's device."""
    for reason in _contradictions_on(problem):
        board.claim_impossible(Cell(1, board.request.streams[-1]), reason)
        return
    needs = [(stream_groups(problem).fewest_streams, "the constraints need"), _streams_for_deadlines(problem)]
    count, subject = max(needs)
    for cap in board.request.streams:
        if (usable := board.usable_streams(cap)) < count:
            fix = f", and max_streams is {usable}" if usable < cap else f"; allow them with --streams {count}"
            board.claim_impossible(Cell(1, cap), f"{subject} at least {counted(count, 'stream')}{fix}")


def _contradictions_on(problem: Problem) -> Iterator[str]:
    names, numbered, groups = problem.names, problem.numbered, stream_groups(problem)
    if numbered.ordered and problem.order == "free":  # Else they would have become edges.
        yield "that order closes a cycle with the host's waits"
    for first, second in numbered.ordered:
        if first > second:
            yield _against_graph_order(names[first], names[second])
    for group, (label, others) in enumerate(zip(groups.labels, groups.apart, strict=True)):
        for other in others if label != NO_LABEL else ():
            if groups.labels[other] == label:
                pair = listing([names[groups.members[at][0]] for at in (group, other)], " and ")
                yield f"a label puts {pair} on one stream"
    if not numbered.due_ns:
        return
    heads = paths_with_events(problem, range(problem.size), problem.before, problem.launches)
    for op, due_ns in numbered.due_ns.items():
        if (end_ns := heads[op] + problem.kernel_ns(problem.least_ns[op])) > due_ns:
            yield f"{quote(names[op])} cannot finish before {show_us(end_ns)}"
    yield from _overfull_pools(problem)


def _by_deadline(problem: Problem) -> list[tuple[int, int]]:
    """(the latest end, op) of the ops that deadlines wait for, the earliest first."""
    return sorted((end_ns, op) for op, end_ns in latest_ends_ns(problem).items())


def _overfull_pools(problem: Problem) -> Iterator[str]:
    for pool, size in enumerate(problem.pool_sizes):
        area = 0
        for end_ns, op in _by_deadline(problem) if size else ():
            area += min(problem.kernel_ns(mode.duration_ns) * mode.demand[pool] for mode in problem.modes[op])
            if area > size * end_ns:
                yield f"the ops that must end by {show_us(end_ns)} cannot all run in that time"


def _streams_for_deadlines(problem: Problem) -> tuple[int, str]:
    """The streams that the work before the tightest deadline needs, and the subject of a sentence that says so."""
    work_ns, most = 0, (1, 0)
    for end_ns, op in _by_deadline(problem):
        work_ns += problem.kernel_ns(problem.least_ns[op])
        most = max(most, (-(-work_ns // max(1, end_ns)), end_ns))
    return most[0], f"the ops that must end by {show_us(most[1])} need"
