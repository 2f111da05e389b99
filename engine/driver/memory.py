"""Plans one device whose memory cannot hold all activations at once.

The planners know nothing of activations, so their bounds hold, and the scoreboard refuses their plans that overflow.
They then plan a restricted problem, whose extra edges make every plan fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from streamplan.driver.methods import METHODS, is_users
from streamplan.driver.rounds import Rounds
from streamplan.driver.scoreboard import MEMORY_ADVICE, Cell, Scoreboard
from streamplan.heuristics.bounds.memory import memory_bound_ns
from streamplan.heuristics.bounds.plain import Bounds
from streamplan.heuristics.budget import LARGE_OPS, Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.streams.memory_orders import order_within
from streamplan.heuristics.structure.activations import Activations
from streamplan.heuristics.structure.events import reduced_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.errors import quote
from streamplan.models.limits import MAX_WHOLE
from streamplan.models.op import resident_bytes
from streamplan.models.values import show_bytes


class MemoryPlanner:
    """The second stage of planning one device, for when activations may overflow."""

    def __init__(
        self, rounds: Rounds, activations: Activations, room_bytes: int, order: Sequence[int], cap: int
    ) -> None:
        self.rounds, self.activations, self.room_bytes, self.order, self.cap = (
            rounds,
            activations,
            room_bytes,
            order,
            cap,
        )
        problem = rounds.problem
        earliest_first = sorted(range(problem.size), key=problem.heads_ns().__getitem__)
        self.is_tight = activations.peak_bytes(earliest_first) > room_bytes or order != range(problem.size)
        """Whether plans that run ops as early as they can, or in the graph order, are likely to overflow."""

    @classmethod
    def of(cls, rounds: Rounds, method: str, cap: int) -> "MemoryPlanner | None":
        """Claim what the memory proves, and offer one stream in an order that fits. None if no more is to be done."""
        board, problem, graph = rounds.board, rounds.problem, rounds.board.graph
        memory_bytes = board.given_hardware.memory_on(rounds.device)
        if memory_bytes is None or board.request.ignore_activations:
            return None
        room_bytes = memory_bytes - resident_bytes(graph.ops)
        if room_bytes < 0 or not room_bytes < sum(edge.size_bytes for edge in graph.edges) < MAX_WHOLE // 4:
            return None
        activations = Activations(problem, graph)
        order, fits, blocked = order_within(activations, room_bytes)
        if blocked is not None and not board.request.fuse:  # A merge does away with the payloads inside it.
            board.claim_impossible(Cell(1, cap), _no_order(activations, blocked, memory_bytes, room_bytes))
        board.claim_bound(Cell(1, cap), memory_bound_ns(activations, room_bytes))
        if not fits or is_users(method) or (method in METHODS and METHODS[method].queues):
            return None
        if problem.order == "free" and problem.label_count <= 1 and order != range(problem.size):
            rounds.offer(Schedule(order, [0] * problem.size, problem.fastest, ()), "single", 1)
        return cls(rounds, activations, room_bytes, order, cap)

    @property
    def unrestricted_share(self) -> float:
        """The part of the budget for the problem as it was given. Under fixed order no edge can be added to it."""
        return 1 if self.rounds.problem.order == "fixed" else 0.4 if self.is_tight else 0.9

    @property
    def smaller_caps(self) -> range:
        """Caps to try besides those asked for, since plans on fewer streams hold less at once."""
        return range(max(1, self.rounds.problem.label_count), min(self.cap, 8) if self.is_tight else 0)

    def plan(self, budget: Budget, search: Callable[[Rounds], None]) -> None:
        """Run `search` on the restricted problem, if a plan that overflowed was better than all that fit."""
        board = self.rounds.board
        best, refused_ns = board.best(Cell(1, self.cap)), board.fastest_overflow_ns
        if self.rounds.problem.order == "fixed" or refused_ns is None or board.is_settled(Cell(1, self.cap)):
            return
        if (best and best.value_ns <= refused_ns) or (problem := self._best_restriction(budget)) is None:
            return
        own = Scoreboard(board.graph, board.hardware, replace(board.request, devices=(1,)), board)
        own.claim_bound(Cell(1, self.cap), Bounds(problem).within(self.cap))
        rounds = Rounds(problem, own, budget.portion(budget.left * 0.9), self.rounds.device)
        rounds.check_ms = self.rounds.check_ms
        search(rounds)
        self._drop_needless_events(rounds, budget)

    def _best_restriction(self, budget: Budget) -> Problem | None:
        """Of the restrictions that a few list schedules give, the one that `greedy` does best on."""
        from streamplan.heuristics.streams.greedy import best_draft
        from streamplan.heuristics.streams.memory_edges import restricted

        counts = [self.cap] if self.rounds.problem.size > LARGE_OPS else [self.cap, *range(min(self.cap - 1, 4), 1, -1)]
        scored: list[tuple[tuple[int, ...], Problem]] = []
        for streams, depth_first in ((count, rule) for count in counts for rule in (True, False)):
            if scored and budget.is_late(self.rounds.problem.size):
                break
            if problem := restricted(self.activations, self.room_bytes, self.order, streams, depth_first):
                scored.append((best_draft(problem, self.cap, Budget(work=0, parent=budget)).score, problem))
        return min(scored, key=lambda entry: entry[0])[1] if scored else None

    def _drop_needless_events(self, rounds: Rounds, budget: Budget) -> None:
        """The extra edges hold for any durations. Drop each event of theirs that the simulated plan does not need."""
        problem, given = rounds.problem, self.rounds.problem
        number = {name: op for op, name in enumerate(problem.names)}
        needs = {
            name: [number[given.names[other]] for other in row]
            for name, row in zip(given.names, given.before, strict=True)
        }
        before = [needs[name] for name in problem.names]
        first = rounds.best_within(self.cap)
        for event in first.schedule.events if first else ():
            best = rounds.best_within(self.cap)
            if best and event[0] not in before[event[1]] and event in best.schedule.events and not budget.exhausted:
                budget.spend(problem.size / 30)
                schedule = best.schedule
                events = reduced_events(before, schedule.order, schedule.stream, set(schedule.events) - {event})
                rounds.offer(replace(schedule, events=events), best.entry.method, schedule.stream_count)


def _no_order(activations: Activations, op: int, memory_bytes: int, room_bytes: int) -> str:
    name, own_bytes = quote(activations.problem.names[op]), activations.own_bytes[op]
    room = f"weights and state leave {show_bytes(room_bytes)} of the device's {show_bytes(memory_bytes)}"
    if own_bytes > room_bytes:
        return f"op {name} reads and writes {show_bytes(own_bytes)}, and {room}; {MEMORY_ADVICE}"
    return f"{room}, and no order of the ops keeps the activations within that past op {name}; {MEMORY_ADVICE}"


def oversized_op(board: Scoreboard, problem: MappingProblem) -> str | None:
    """Why no mapping fits, if one op's inputs, outputs and own weights are too much for every device."""
    rooms = [board.given_hardware.memory_on(device) for device in problem.device_ids]
    if None in rooms or board.request.ignore_activations or board.request.may_derive:
        return None
    touched = [0] * problem.size
    for source, size, targets in problem.payloads:
        for op in (source, *targets):
            touched[op] += size
    for unit, allowed in zip(problem.units, problem.allowed, strict=True):
        room_bytes = max((rooms[device] or 0 for device in allowed), default=0)
        kept_bytes = resident_bytes(problem.ops[op] for op in unit)
        for op in unit:
            if touched[op] + kept_bytes > room_bytes and all(problem.duration_ns[device][op] for device in allowed):
                return (
                    f"op {quote(problem.ops[op].name)} reads and writes {show_bytes(touched[op])} beside "
                    f"{show_bytes(kept_bytes)} of weights and state, and a device has {show_bytes(room_bytes)}; "
                    "give it a smaller batch, or plan with --split-tensors or --ignore-activations"
                )
    return None
