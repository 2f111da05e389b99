"""Rebuilds each step of one device's recording as a graph and a plan.

The whole recording is simulated first. That gives the state in which each step begins: how far the host is ahead, and
what the streams still have to do for earlier steps. No recorded start of a task sets a time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from streamplan.models.execution import Execution
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.models.placement import Placement
from streamplan.models.plan import Event, Plan, Stream
from streamplan.models.request import Request
from streamplan.models.simulator import replay
from streamplan.profiles.device.kineto import DeviceTask, Trace
from streamplan.profiles.rebuild import blocking
from streamplan.profiles.rebuild.commands import Command, launched_tasks
from streamplan.profiles.rebuild.events import add_events

MAX_NAME_CHARS = 80
EARLIER = "earlier step"
"""The type of an op that stands for what a stream still had to do when the step began."""


@dataclass(frozen=True)
class RebuiltStep:
    """A step's graph, whose ops are in the order of their launches, and the plan that the recording ran."""

    name: str
    """Empty if the recording marks no steps."""
    graph: Graph
    plan: Plan
    tasks: Sequence[DeviceTask | None]
    """The recorded task of each op. A wait of the host has none, and nor has the work of an earlier step."""
    guessed_waits: int
    """How many of the waits between streams were guessed from the timing."""
    launches: int
    """How many of the tasks have a recorded launch."""
    longer_waits_ns: int
    """How much longer the host waited for the device within the step than it does in the simulation."""


def as_recorded(hardware: Hardware) -> Hardware:
    """Return the hardware with a host, and without what a recording has paid already.

    Its streams exist, and its durations hold whatever its kernels lost by overlapping.
    """
    paid = replace(hardware, stream_overhead_ns=0, max_streams=None, max_events=None, overlap_slowdown=0)
    return replace(paid, captured=False, launch_ns=0)


def rebuild_steps(
    trace: Trace, tasks: Sequence[DeviceTask], steps: Sequence[str], hardware: Hardware
) -> Iterator[RebuiltStep]:
    """Rebuild the steps of one device's tasks, which come in the order of their starts, each with its step's name.

    If any task is in a step, those in none only delay the first.
    """
    launched = launched_tasks(trace, tasks, steps)
    add_events(trace, launched)
    commands, hardware = blocking.with_syncs(trace, launched), as_recorded(hardware)
    run = _Run(commands, blocking.launch_costs(commands), hardware)
    suspects = blocking.long_calls(trace, commands)
    if blocked := blocking.behind_full_queue(suspects, commands, run.issued_ns, run.finish_ns):
        run = _Run(commands, blocking.launch_costs(commands, blocked), hardware)
    rows: dict[str, list[int]] = defaultdict(list)
    for at, command in enumerate(commands):
        rows[command.step].append(at)
    for name, own in rows.items():
        if name or len(rows) == 1:
            yield run.step(name, own, trace.source)


class _Run:
    """The simulated times of a whole recording."""

    def __init__(self, commands: Sequence[Command], costs_ns: Sequence[int], hardware: Hardware) -> None:
        self.commands, self.hardware = commands, hardware
        position = {command: at for at, command in enumerate(commands)}
        self.awaits = [{position[other]: guess for other, guess in one.awaits.items()} for one in commands]
        self.previous: list[int | None] = []
        last: dict[str, int] = {}
        for at, command in enumerate(commands):
            self.previous.append(last.get(command.stream))
            last[command.stream] = at
        ops = {
            at: Op(str(at), one.task.duration_ns if one.task else 0, launch_ns=cost, sync=one.resumed_ns is not None)
            for at, (one, cost) in enumerate(zip(commands, costs_ns, strict=True))
        }
        graph, plan = self._linked(ops, "recording")
        timeline = replay(Execution(Placement(graph, hardware, plan)))
        self.start_ns, self.finish_ns = timeline.start_ns, timeline.finish_ns
        self.issued_ns: list[int] = []
        clock_ns = 0
        for at, op in ops.items():
            self.issued_ns.append(clock_ns + costs_ns[at])
            clock_ns = self.finish_ns[at] if op.sync else self.issued_ns[at]

    def step(self, name: str, rows: Sequence[int], source: str) -> RebuiltStep:
        """Cut out one step, with its time counted from the simulated start of its first task."""
        commands = self.commands
        working = [at for at in rows if commands[at].task]
        first = min(working, key=self.start_ns.__getitem__)
        begin_ns = self.start_ns[first]
        rows = [
            at for at in rows if commands[at].task or (self.finish_ns[at] > begin_ns and working[0] < at < working[-1])
        ]
        ops, clock_ns, seen = self._left_over(rows, begin_ns), begin_ns, Counter[str]()
        for at in rows:
            launch_ns = max(0, self.issued_ns[at] - clock_ns)
            ops[at] = op = _op(commands[at], launch_ns, seen)
            clock_ns = max(clock_ns, self.finish_ns[at] if op.sync else self.issued_ns[at])
        ops = dict(sorted(ops.items()))
        graph, plan = self._linked(ops, f"step {name}" if name else "recording", source)
        own = set(rows)
        guessed = sum(is_guess for at in rows for other, is_guess in self.awaits[at].items() if other in ops)
        plan = replace(plan, hardware=self.hardware, request=Request(capacity="queue"), graph_digest=graph.digest)
        tasks = [commands[at].task if at in own else None for at in ops]
        launches = sum(commands[at].call is not None for at in working)
        longer_ns = sum(map(self._longer_wait_ns, range(working[0] + 1, working[-1] + 1)))
        return RebuiltStep(name, graph, plan, tasks, guessed, launches, max(0, longer_ns))

    def _longer_wait_ns(self, at: int) -> int:
        command = self.commands[at]
        if command.resumed_ns is None:
            return 0
        return command.resumed_ns - command.issued_ns - (self.finish_ns[at] - self.issued_ns[at])

    def _left_over(self, rows: Sequence[int], begin_ns: int) -> dict[int, Op]:
        """Make an op for each stretch of other steps' work that this step waits for, and that outlasts its start."""
        awaited = {other for at in rows for other in (self.previous[at], *self.awaits[at]) if other is not None}
        ops, free_ns = dict[int, Op](), dict[str, int]()
        for at in sorted(other for other in awaited.difference(rows) if other < rows[0]):
            stream = self.commands[at].stream
            if (duration_ns := self.finish_ns[at] - free_ns.get(stream, begin_ns)) > 0:
                ops[at] = Op(f"{EARLIER} #{len(ops) + 1}", duration_ns, type=EARLIER, timing="estimated")
                free_ns[stream] = self.finish_ns[at] + self.hardware.kernel_gap_ns
        return ops

    def _linked(self, ops: dict[int, Op], name: str, source: str | None = None) -> tuple[Graph, Plan]:
        """Join the ops of some commands. The data's edges are unknown, so each stream's order stands in for them."""
        streams: dict[str, list[str]] = defaultdict(list)
        for at, op in ops.items():
            streams[self.commands[at].stream].append(op.name)
        waits = [
            Edge(ops[other].name, op.name, guessed=is_guess)
            for at, op in ops.items()
            for other, is_guess in self.awaits[at].items()
            if other in ops and op.type != EARLIER
        ]
        events = [Event(edge.source, edge.target) for edge in waits]
        edges = [*(Edge(*pair, guessed=True) for names in streams.values() for pair in pairwise(names)), *waits]
        graph = Graph(tuple(ops.values()), tuple(edges), name, self.hardware, source)
        return graph, Plan(tuple(Stream(tuple(names)) for names in streams.values()), tuple(events))


def _op(command: Command, launch_ns: int, seen: Counter[str]) -> Op:
    task, call = command.task, command.call
    title = task.kind.name if task else call.name if call else ""
    short = title[:MAX_NAME_CHARS]
    seen[short] += 1
    return Op(
        f"{short} #{seen[short]}",
        task.duration_ns if task else 0,
        type=task.kind.type[:MAX_NAME_CHARS] if task else short,
        timing="measured" if task else "given",
        launch_ns=launch_ns,
        sync=command.resumed_ns is not None,
    )
