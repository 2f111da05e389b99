"""Unrolls a kernel's loops into an ordinary graph and plan for one core, and simulates them."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

from streamplan.heuristics.periodic.steady import SteadyState
from streamplan.models.execution import Execution
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op
from streamplan.models.placement import Placement
from streamplan.models.plan import Event, Plan, Stream
from streamplan.models.simulator import replay
from streamplan.pipelines.kernel.flags import handovers
from streamplan.pipelines.kernel.model import Depths
from streamplan.pipelines.kernel.order import IssueOrder
from streamplan.pipelines.kernel.tiling import Tiling


@dataclass(frozen=True)
class KernelRun:
    """One tiling, with its depths and issue order.

    The simulator runs a few tiles, and the recurrence of a middle one extrapolates the rest exactly.
    """

    tiling: Tiling = field(repr=False)
    depths: Depths
    order: IssueOrder = field(repr=False)

    def unrolled(self, tiles: int) -> tuple[Graph, Plan]:
        """Build the graph and the plan. `mmad#3.7` is the stage `mmad` in step 7 of tile 3; every flag is an event."""
        tiling, kernel, steps = self.tiling, self.tiling.kernel, self.tiling.steps
        ops, lanes = {}, {pipe: list[str]() for pipe in tiling.busy_ns}
        for at, step in self._issued(tiles):
            task, (tile, within) = kernel.tasks[at], divmod(step, steps)
            name, duration_ns = f"{task.name}#{tile}.{within}", tiling.durations_ns[at][within == steps - 1]
            ops[at, step] = Op(name, duration_ns, type=task.name, stream=task.pipe, timing="estimated")
            lanes[task.pipe].append(name)
        edges, events = [], []
        for one, rings in handovers(kernel, self.depths).items():
            early, late = tiling.steps_of(one)
            size = 0 if one.is_return else sum(tiling.slot_bytes[ring] for ring in rings)
            for step in range(0, tiles * steps - late, steps if one.per_tile else 1):
                source, target = ops[one.source, early + step], ops[one.target, late + step]
                edges.append(Edge(source.name, target.name, size))
                if source.stream != target.stream:
                    events.append(Event(source.name, target.name))
        latest: dict[int, str] = {}
        for (at, _), op in ops.items():
            if at in latest:
                edges.append(Edge(latest[at], op.name))
            latest[at] = op.name
        plan = Plan(tuple(Stream(tuple(names)) for names in lanes.values()), tuple(dict.fromkeys(events)))
        return Graph(tuple(ops.values()), tuple(edges), kernel.name, kernel.core.hardware), plan

    def _issued(self, tiles: int) -> list[tuple[int, int]]:
        """List the pairs (stage, step) in the program's order."""
        steps = self.tiling.steps
        ranges = {"first": (0, steps), "each": (0, 1), "last": (steps - 1, steps)}
        runs = [
            (at, step)
            for at, task in enumerate(self.tiling.kernel.tasks)
            for step in range(ranges[task.when][0], tiles * steps, ranges[task.when][1])
        ]
        return sorted(runs, key=lambda run: self.order.key(*run))

    def _round(self, task: int, step: int) -> int:
        return (step + self.order.lag(task)) // self.tiling.steps

    @cached_property
    def _middle(self) -> int:
        """The first round that waits only for whole rounds."""
        tiling, reach = self.tiling, 1
        for one in handovers(tiling.kernel, self.depths):
            early, late = tiling.steps_of(one)
            apart = late + self.order.lag(one.target) - early - self.order.lag(one.source)
            reach = max(reach, -(-apart // tiling.steps))
        return reach + max(self._round(at, tiling.steps - 1) for at in range(len(tiling.runs)))

    @property
    def simulated_tiles(self) -> int:
        return min(self.tiling.tiles, self._middle + 2)

    def _execution(self, tiles: int) -> Execution:
        graph, plan = self.unrolled(tiles)
        return Execution(Placement(graph, self.tiling.kernel.core.hardware, plan))

    @cached_property
    def _steady(self) -> tuple[SteadyState, list[int]]:
        """The steady state, with the stage of each of its nodes."""
        tiles, nodes = self._middle + 2, dict[tuple[int, int], int]()
        places = [
            (nodes.setdefault((at, step % self.tiling.steps), len(nodes)), self._round(at, step))
            for at, step in self._issued(tiles)
        ]
        execution = self._execution(tiles)
        return SteadyState(execution, replay(execution), places, self._middle), [at for at, _ in nodes]

    @cached_property
    def makespan_ns(self) -> int:
        if more := self.tiling.tiles - self.simulated_tiles:
            return max(self._steady[0].finish_ns(more))
        return replay(self._execution(self.tiling.tiles)).makespan_ns

    @property
    def period_ns(self) -> Fraction:
        """The time from one tile to the next, in the long run."""
        return self._steady[0].recurrence.longest_cycle.period_ns

    @property
    def bottleneck(self) -> str:
        """The pipe that never idles, or else the buffers whose free slots the longest cycle waits for."""
        kernel, (steady, tasks) = self.tiling.kernel, self._steady
        pipe, busy_ns = self.tiling.busy_ns.most_common(1)[0]
        if busy_ns == self.period_ns:
            return pipe
        cycle = [tasks[node] for node in steady.recurrence.longest_cycle.nodes]
        links = {(a, b) for a, b in pairwise((*cycle, cycle[0])) if kernel.tasks[a].pipe != kernel.tasks[b].pipe}
        names = [ring.name for ring in kernel.rings if (ring.users[-1], ring.users[0]) in links]
        return f"slots of {', '.join(names)}" if names else "the order on the pipes"
