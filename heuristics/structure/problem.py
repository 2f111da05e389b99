"""One device's planning problem, in the numbers that planners work with."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from streamplan.heuristics.structure.constraints import Numbered, order_keeping
from streamplan.models.constraints import Constraint
from streamplan.models.ge_stages import is_at_stream_pass
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.models.request import Capacity, Order, Request
from streamplan.models.topology import invert

NO_LABEL = NO_OP = -1
MAX_EXCLUSIVE_POOLS = 32
"""Each pool adds to every mode of every op, so no more sets of ops that may not overlap become one."""
EXCLUSIVE_POOL = "no_overlap "
"""How the names of those pools begin."""


class OpMode(NamedTuple):
    """A duration and a demand with which an op can run. An op that takes no time holds nothing."""

    duration_ns: int
    """How long it keeps its stream and its followers waiting: the kernel, and the hardware's gap after it."""
    demand: tuple[int, ...]
    """Units of each of `Problem.pools`."""
    core_limit: Mapping[str, int] | None
    """What a plan writes to choose it; None for the op's own mode."""


class Launch(NamedTuple):
    """When the host has launched an op: `lag_ns` after the end of the op `awaited`, or after time 0."""

    awaited: int = NO_OP
    lag_ns: int = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """The ops, precedences, modes and pools of one device.

    Ops are numbered in the graph order, which is topological, unless a user's `order` goes against it. The gap after a
    kernel is part of its op's duration, so an op *ends* when its followers are released. It frees its cores a gap
    earlier, and the makespan ends with a kernel.
    """

    names: Sequence[str]
    before: Sequence[Sequence[int]]
    modes: Sequence[Sequence[OpMode]]
    """Those that fit the device. Mode 0 is the op's own, if that does."""
    labels: Sequence[int]
    """0, 1, ..., or `NO_LABEL`."""
    pools: Sequence[str]
    """Only those that some op demands."""
    pool_sizes: Sequence[int]
    hardware: Hardware
    capacity: Capacity
    order: Order
    solver: str | None = None
    """The MILP solver that the user named."""
    any_split: bool = False
    """Ops take limits as caps, and have a mode for nearly every number of cores."""
    taskless: frozenset[str] = frozenset()
    """In a graph that GE has compiled: the nodes that launch no task but have a stream, such as a Reshape."""
    launches: Sequence[Launch] = ()
    """[op]. Empty if no host launches the ops."""
    repeats: bool = False
    """The value is a period, which counts the gap after the last kernel too."""
    constraints: Sequence[Constraint] = ()
    """The user's, but for those that have become edges or pools."""

    @classmethod
    def of(cls, graph: Graph, hardware: Hardware, request: Request, device: int = 0) -> "Problem":
        ops, order = graph.op_table, graph.order
        number = sorted(order, key=order.__getitem__)
        before: list[list[int]] = [[] for _ in order]
        for source, target in zip(*graph.precedences, strict=True):
            before[number[target]].append(number[source])
        resources, has_host = hardware.resources_on(device), graph.has_host or hardware.launch_ns
        pools, modes = _modes_of(graph, hardware, device, request.core_limits)
        known: dict[object, int] = {}
        labels = map(ops.column("stream").__getitem__, order)
        problem = cls(
            names=list(map(ops.column("name").__getitem__, order)),
            before=[sorted(set(earlier)) if len(earlier) > 1 else earlier for earlier in before],
            modes=modes,
            labels=[NO_LABEL if label is None else known.setdefault(label, len(known)) for label in labels],
            pools=pools,
            pool_sizes=[resources.get(pool, 0) for pool in pools],
            hardware=hardware,
            capacity=request.capacity,
            order=request.order,
            solver=request.solver,
            any_split=request.core_limits and any(op.limit_rule == "cap" for op in ops.kinds),
            taskless=_taskless(graph),
            launches=_launches([graph.ops[at] for at in order], modes, hardware) if has_host else (),
            repeats=request.objective == "throughput",
        )
        return _constrained(problem, graph.constraints) if graph.constraints else problem

    @cached_property
    def numbered(self) -> Numbered:
        return Numbered(self.constraints, self.names)

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def hand_over_ns(self) -> int:
        """The least time between an op's end and the start of one that follows it on another stream."""
        return self.hardware.event_latency_ns + self.hardware.event_wait_ns

    @property
    def gap_ns(self) -> int:
        return self.hardware.kernel_gap_ns

    def kernel_ns(self, duration_ns: int) -> int:
        """The part of a mode's duration in which it holds its cores."""
        return max(0, duration_ns - self.gap_ns)

    @property
    def spared_gap_ns(self) -> int:
        """The part of the last kernel's duration that the value does not count."""
        return 0 if self.repeats else self.gap_ns

    @cached_property
    def last_gap_ns(self) -> int:
        """The most by which the last end passes the value: the spared gap, if an op that takes time can be the last."""
        ends_with_kernel = (ns and not self.after[op] for op, ns in enumerate(self.least_ns))
        return self.spared_gap_ns and self.spared_gap_ns * any(ends_with_kernel)

    @cached_property
    def shared_pools(self) -> Sequence[int]:
        """The pools on part of which an op may start. The decoder and the solvers have it wait for its whole demand."""
        shared = self.hardware.shared_pools if self.capacity == "queue" else ()
        return [at for at, pool in enumerate(self.pools) if pool in shared]

    @cached_property
    def is_exact(self) -> bool:
        """Whether the decoder and the solvers time a plan as the simulator does. If not, they use their nearest model.

        That is so where ops share a pool, and with a host if ops slow each other or take no time in only some modes.
        """
        instant = ({mode.duration_ns == 0 for mode in modes} for modes in self.modes)
        is_host_exact = not self.launches or not (self.hardware.scaled_slowdown or any(len(own) > 1 for own in instant))
        return is_host_exact and not self.shared_pools

    @cached_property
    def host_waits(self) -> Sequence[tuple[int, int]]:
        """The pairs (op that the host waits for, op that it launches afterwards)."""
        return [(awaited, op) for op, (awaited, _) in enumerate(self.launches) if awaited != NO_OP]

    def launchable(self, order: Sequence[int]) -> Sequence[int]:
        """The order, with ops put off until after any op that the host waits for before it launches them."""
        if not self.host_waits:
            return order
        position = sorted(range(self.size), key=order.__getitem__)
        for op, (earlier, (awaited, _)) in enumerate(zip(self.before, self.launches, strict=True)):
            position[op] = max(position[other] for other in (op, awaited, *earlier) if other != NO_OP)
        return sorted(range(self.size), key=position.__getitem__)

    @cached_property
    def after(self) -> Sequence[Sequence[int]]:
        return invert(self.before)

    @cached_property
    def label_count(self) -> int:
        return max(self.labels, default=NO_LABEL) + 1

    @cached_property
    def fastest(self) -> Sequence[int]:
        """Each op's quickest mode."""
        return [0 if len(modes) == 1 else _quickest(modes) for modes in self.modes]

    @cached_property
    def least_ns(self) -> Sequence[int]:
        """Each op's duration in its quickest mode."""
        return [modes[at].duration_ns for modes, at in zip(self.modes, self.fastest, strict=True)]

    @cached_property
    def grain_ns(self) -> int:
        """The greatest common divisor of all durations and costs. Every start and end is a multiple of it."""
        if self.hardware.scaled_slowdown or self.shared_pools:
            return 1
        times = {mode.duration_ns for modes in self.modes for mode in modes} | {lag for _, lag in self.launches}
        return math.gcd(self.hardware.event_latency_ns, self.hardware.event_wait_ns, self.gap_ns, *times) or 1

    @cached_property
    def typical_ns(self) -> int:
        """The median duration of the ops that take time."""
        return statistics.median_low([duration for duration in self.least_ns if duration] or [1])

    @cached_property
    def heads_ns(self) -> Sequence[int]:
        """For each op, the longest path that ends where it starts."""
        return _longest_paths(range(self.size), self.before, self.least_ns)

    @cached_property
    def tails_ns(self) -> Sequence[int]:
        """For each op, the longest path that starts where it ends."""
        return _longest_paths(range(self.size)[::-1], self.after, self.least_ns)

    def with_edges(self, order: Sequence[int], pairs: Iterable[tuple[int, int]]) -> "Problem":
        """The problem with extra edges. Its ops are numbered by `order`, which must keep all edges and host waits."""
        number = {op: at for at, op in enumerate(order)}
        launches = (self.launches[op] for op in order) if self.launches else ()
        before = [{number[other] for other in self.before[op]} for op in order]
        for first, second in pairs:
            before[number[second]].add(number[first])
        return replace(
            self,
            names=[self.names[op] for op in order],
            before=[sorted(earlier) for earlier in before],
            modes=[self.modes[op] for op in order],
            labels=[self.labels[op] for op in order],
            launches=[Launch(number.get(awaited, NO_OP), lag_ns) for awaited, lag_ns in launches],
        )

    def restricted_to(self, ops: Sequence[int]) -> "Problem":
        """The problem of just these ops, given in ascending order, and their edges, with no host or constraints."""
        number = {op: at for at, op in enumerate(ops)}
        known: dict[int, int] = {}
        labels = [self.labels[op] for op in ops]
        return replace(
            self,
            names=[self.names[op] for op in ops],
            before=[[number[other] for other in self.before[op] if other in number] for op in ops],
            modes=[self.modes[op] for op in ops],
            labels=[label if label == NO_LABEL else known.setdefault(label, len(known)) for label in labels],
            launches=(),
            constraints=(),
        )


def _constrained(problem: Problem, constraints: Sequence[Constraint]) -> Problem:
    """The problem with these constraints. Where that changes no plan's validity or times, they become edges or pools.

    A fixed-order runtime would derive no event from such an edge, and no op queues for such a pool.
    """
    given, done = Numbered(constraints, problem.names), {"same_device"}
    if problem.capacity != "queue" and 0 < len(given.exclusive) <= MAX_EXCLUSIVE_POOLS:
        sets = list(map(set, given.exclusive))
        modes = [
            [mode._replace(demand=(*mode.demand, *(int(op in ops and mode[0] > 0) for ops in sets))) for mode in row]
            for op, row in enumerate(problem.modes)
        ]
        pools = [*problem.pools, *(f"{EXCLUSIVE_POOL}{at}" for at in range(len(sets)))]
        problem = replace(problem, modes=modes, pools=pools, pool_sizes=[*problem.pool_sizes, *[1] * len(sets)])
        done.add("no_overlap")
    can_be_edges = problem.order == "free" and given.ordered
    if can_be_edges and (order := order_keeping(problem.before, [*given.ordered, *problem.host_waits])):
        problem = problem.with_edges(order, given.ordered)
        done.add("order")
    return replace(problem, constraints=[one for one in constraints if one.kind not in done])


def without_pools(problem: Problem) -> Problem:
    """The problem as if cores were never short."""
    modes = [[OpMode(mode.duration_ns, (), None) for mode in row] for row in problem.modes]
    return replace(problem, modes=modes, pools=(), pool_sizes=())


def with_gap_ns(hardware: Hardware, device: int, duration_ns: int) -> int:
    """The time from an op's start on this device until its followers are released."""
    return duration_ns and hardware.duration_on(device, duration_ns) + hardware.kernel_gap_ns


def _launches(ops: Sequence[Op], modes: Sequence[Sequence[OpMode]], hardware: Hardware) -> list[Launch]:
    """The host goes through the ops in turn. It resumes as an awaited kernel ends, a gap before its op does."""
    launches, (awaited, clock_ns) = [], Launch()
    for at, op in enumerate(() if hardware.captured else ops):
        takes_time = all(mode.duration_ns for mode in modes[at])
        clock_ns += hardware.launch_ns * takes_time if op.launch_ns is None else op.launch_ns
        launches.append(Launch(awaited, clock_ns) if takes_time or op.sync or op.launch_ns is not None else Launch())
        if op.sync:
            awaited, clock_ns = at, -hardware.kernel_gap_ns * any(mode.duration_ns for mode in modes[at])
    return launches


def _modes_of(graph: Graph, hardware: Hardware, device: int, limits: bool) -> tuple[list[str], list[list[OpMode]]]:
    """The pools in demand, and the modes of each op in the graph order. Ops of one kind and duration share theirs."""
    table = graph.op_table
    if len(table.kinds) == len(table):
        return _distinct_modes([graph.ops[at] for at in graph.order], hardware, device, limits)
    keys = list(zip(table.kind_of, table.column("duration_ns"), strict=True))
    examples = dict(zip(keys, range(len(keys)), strict=True))
    pools, rows = _distinct_modes(table.some(list(examples.values())), hardware, device, limits)
    row_of = dict(zip(examples, rows, strict=True))
    return pools, list(map(row_of.__getitem__, map(keys.__getitem__, graph.order)))


def _distinct_modes(
    ops: Sequence[Op], hardware: Hardware, device: int, limits: bool
) -> tuple[list[str], list[list[OpMode]]]:
    """The pools in demand, and each op's modes. Ops mostly share their demand objects, so each is read once."""
    resources = hardware.resources_on(device)
    given = [op.modes_on(resources)[: None if limits else 1] for op in ops]
    own = [row[0] for row in given]
    if hardware.devices:  # Else every mode fits. If none does, the checker refuses the device before any planner runs.
        given = [[mode for mode in row if not mode[0] or _fits(mode[1], resources)] or row for row in given]
    demands = {id(demand): demand for row in given for duration_ns, demand in row if duration_ns}
    pools = sorted({pool for demand in demands.values() for pool in demand})
    units = {key: tuple([demand.get(pool, 0) for pool in pools]) for key, demand in demands.items()}
    scaled = {ns: with_gap_ns(hardware, device, ns) for ns in {ns for row in given for ns, _ in row}}
    nothing = (0,) * len(pools)
    return pools, [
        [
            OpMode(scaled[mode[0]], units[id(mode[1])] if mode[0] else nothing, None if mode is first else mode[1])
            for mode in row
        ]
        for first, row in zip(own, given, strict=True)
    ]


def _taskless(graph: Graph) -> frozenset[str]:
    """An instant op in a group is part of a fused kernel, so it is no node of its own."""
    if graph.ge_stage is None or not is_at_stream_pass(graph.ge_stage):
        return frozenset()
    with_stream = (op for at, op in enumerate(graph.ops) if at not in graph.streamless)
    return frozenset(op.name for op in with_stream if not op.duration_ns and op.group is None)


def _quickest(modes: Sequence[OpMode]) -> int:
    durations = [mode.duration_ns for mode in modes]
    return durations.index(min(durations))


def _fits(demand: Mapping[str, int], resources: Mapping[str, int]) -> bool:
    return all(units <= resources.get(pool, 0) for pool, units in demand.items())


def _longest_paths(order: range, neighbours: Sequence[Sequence[int]], length: Sequence[int]) -> list[int]:
    paths = [0] * len(length)
    for op in order:
        longest = 0
        for other in neighbours[op]:
            if (path := paths[other] + length[other]) > longest:
                longest = path
        paths[op] = longest
    return paths
