"""Gives each device of a one-stream plan several streams."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.constraints import Constraint
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Event, Plan
from streamplan.models.request import Request
from streamplan.models.topology import invert, lowest_first_order


class DeviceParts:
    """Each device's ops as a problem of their own, which takes all transfers to have arrived.

    Where data flows one way between the devices, any plans of the parts go together. Where it comes back, each part
    keeps to one order of the whole graph, or two devices could wait for each other.
    """

    def __init__(self, graph: Graph, hardware: Hardware, request: Request, plan: Plan) -> None:
        self.plan, self.hardware, self.one_way = plan, hardware, flows_one_way(plan)
        device_of = {name: stream.device for stream in plan.streams for name in stream.ops}
        edges: dict[int, list[Edge]] = defaultdict(list)
        for source, target, _, _ in graph.dependencies:
            first, second = graph.ops[source].name, graph.ops[target].name
            if device_of[first] == device_of[second]:
                edges[device_of[first]].append(Edge(first, second))
        self.problems: dict[int, Problem] = {}
        for stream in plan.streams:
            ops = tuple(replace(graph.ops[graph.index[name]], collective=False) for name in stream.ops)
            if len(plan.streams) > 1:
                ops = tuple(replace(op, streamless=False) if op.streamless else op for op in ops)
            part = Graph(ops, tuple(edges[stream.device]), constraints=tuple(_among(graph.constraints, stream.ops)))
            self.problems[stream.device] = Problem.of(part, hardware, request, stream.device)

    def assemble(
        self, cap: int, planner: Callable[[Problem], Schedule | None], budget: Budget, strict: bool
    ) -> Plan | None:
        """With `strict`, capacity holds whenever the transfers arrive; without, only the checker can tell."""
        parts = []
        for device, problem in self.problems.items():
            problem = replace(problem, capacity="strict") if strict else problem
            schedule = planner(problem) if self.one_way else _in_order(problem, cap, budget)
            if schedule is None:
                return None
            parts.append(schedule.to_plan(problem, device))
        plan = Plan(
            streams=tuple(stream for part in parts for stream in part.streams),
            events=tuple(event for part in parts for event in part.events),
            transfers=self.plan.transfers,
            core_limits={name: limit for part in parts for name, limit in part.core_limits.items()},
        )
        fixed = any(problem.order == "fixed" for problem in self.problems.values())
        return plan if self.one_way or fixed else replace(plan, events=_not_implied(plan, self.hardware))


def _among(constraints: Sequence[Constraint], ops: Sequence[str]) -> Iterator[Constraint]:
    """Yield what the constraints ask of one device's ops."""
    here = set(ops) if constraints else set()
    for one in constraints:
        if len(names := tuple(name for name in one.ops if name in here)) > (one.kind != "deadline"):
            yield replace(one, ops=names)


def flows_one_way(plan: Plan) -> bool:
    """Whether no data comes back to a device, so that the devices are contiguous stages."""
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for transfer in plan.transfers:
        sorter.add(transfer.target, transfer.source)
    try:
        sorter.prepare()
    except CycleError:
        return False
    return True


def _in_order(problem: Problem, cap: int, budget: Budget) -> Schedule:
    solution, tried = StreamSolution(problem, cap, budget), []
    for price_ns in {0, problem.hand_over_ns // 2, 2 * problem.hand_over_ns}:
        solution.set(range(problem.size), problem.fastest, wait_price_ns=price_ns)
        tried.append((solution.score, price_ns, solution.schedule()))
    best = min(tried, key=lambda entry: entry[:2])[2]
    return with_data_events(problem, best.order, best.stream, best.mode) if problem.order == "fixed" else best


def _not_implied(plan: Plan, hardware: Hardware) -> tuple[Event, ...]:
    """Drop the events whose order a round trip through other devices already gives."""
    names = [name for stream in plan.streams for name in stream.ops]
    number = {name: at for at, name in enumerate(names)}
    stream_of = [at for at, stream in enumerate(plan.streams) for _ in stream.ops]
    before: list[list[int]] = [
        [op - 1] if op and stream_of[op - 1] == stream_of[op] else [] for op in range(len(names))
    ]
    for event in plan.events:
        before[number[event.wait]].append(number[event.record])
    last_on_link: dict[tuple[int, int], list[int]] = {}
    for transfer in plan.transfers:
        ends = transfer.source, transfer.target
        for _, target in transfer.edges:
            before[number[target]].append(len(before))
        before.append([*(number[source] for source, _ in transfer.edges), *last_on_link.get(ends, ())])
        if (link := hardware.link_between(*ends)) and link.exclusive:
            last_on_link[ends] = [len(before) - 1]
    clocks: list[dict[int, int]] = [{} for _ in before]
    for task in lowest_first_order(before, invert(before)):
        for other in before[task]:
            clocks[task].update({own: at for own, at in clocks[other].items() if at > clocks[task].get(own, -1)})
        if task < len(names):
            clocks[task][stream_of[task]] = task

    def is_implied(record: int, others: Sequence[int]) -> bool:
        return any(other != record and clocks[other].get(stream_of[record], -1) >= record for other in others)

    return tuple(event for event in plan.events if not is_implied(number[event.record], before[number[event.wait]]))
