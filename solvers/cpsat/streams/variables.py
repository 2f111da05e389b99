"""The variables of the CP-SAT models for one device. The constraints call them `v`."""

import math
from functools import cached_property

from ortools.sat.python.cp_model import Domain, IntervalVar, IntVar, LinearExpr

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import NO_OP, Problem
from streamplan.solvers.cpsat.backend.model import Literal, ScheduleModel
from streamplan.solvers.shared.indexed import Indexed, member_name
from streamplan.solvers.shared.order import Pair
from streamplan.solvers.shared.symmetry import stream_choices


class ScheduleVariables:
    """Times are in units of `unit_ns`, which divides every duration and cost, so nothing is rounded."""

    def __init__(self, problem: Problem, cap: int, horizon_ns: int, budget: Budget, min_streams: int = 1) -> None:
        self.problem, self.ops, self.cap = problem, range(problem.size), min(cap, problem.size)
        self.unit_ns = math.gcd(problem.grain_ns, problem.hardware.stream_overhead_ns)
        self.horizon, self.gap = horizon_ns // self.unit_ns, problem.gap_ns // self.unit_ns
        self.model = model = ScheduleModel(budget)
        self._choices = stream_choices(problem, cap)

        self.stream_count = model.new_int_var(max(min_streams, problem.label_count), self.cap, "stream_count")
        """At least the number of streams that hold an op."""
        self.start: Indexed[int, IntVar] = model.integers("start", self.horizon)
        self.end: Indexed[int, IntVar] = model.integers("end", self.horizon + self.gap)
        """[op]: when its kernel and the gap after it are over."""
        self.duration = Indexed("duration", self._new_duration)
        self.in_mode = Indexed("in_mode", self._new_modes)
        """[op][mode]"""
        self.on_stream = Indexed("on_stream", self._new_streams)
        """[op][stream], for the streams that the op may take."""
        self.on_different_streams = Indexed("apart", self._new_apart)
        """[lower op, higher op]. `apart` takes them in any order."""
        self.intervals: list[IntervalVar] = []
        """[op]: from its start to its end."""
        self.stream_intervals: list[list[IntervalVar]] = [[] for _ in range(self.cap)]
        """[stream]: an interval for each op, which is present if the op is on that stream."""

        # Only the exact models have the rest.
        self.event: dict[Pair, Literal] = {}
        """[record, wait]: the second op waits for the first. Each exact model defines these in its own terms."""
        self.released: Indexed[int, IntVar] = model.integers("released", self.horizon)
        """[op]: when it is launched, its stream is free and all its events have arrived."""
        self.ready = Indexed("ready", self._new_ready)
        """[op]: when it has also paid for its waits. That is its start, unless it may queue for cores."""
        self.stream_weight = problem.size**2
        """What a stream counts in `tie_break`: more than all events together."""

    @cached_property
    def makespan(self) -> IntVar:
        return self.model.new_int_var(0, self.horizon, "makespan")

    @cached_property
    def stretch(self) -> LinearExpr | int:
        """What the slow-down of ops that overlap adds to the makespan. All other times are before it."""
        return self.model.new_int_var(0, self.horizon, "stretch") if self.problem.hardware.scaled_slowdown else 0

    @cached_property
    def tie_break(self) -> IntVar:
        """Ranks the plans of one makespan: by streams, and then by events."""
        return self.model.new_int_var(0, self.stream_weight * (self.problem.size + 1), "tie_break")

    @cached_property
    def waits(self) -> list[dict[int, Literal]]:
        """[wait][record]: `event` by the op that waits, once all events are defined."""
        waits: list[dict[int, Literal]] = [{} for _ in self.ops]
        for (record, wait), event in self.event.items():
            waits[wait][record] = event
        return waits

    def apart(self, one: int, other: int) -> Literal:
        """Return the literal that says that two ops are on different streams."""
        return self.on_different_streams[min(one, other), max(one, other)]

    def freed(self, op: int) -> LinearExpr | int:
        """Return the time at which the op's kernel ends, and frees its cores."""
        if not self.gap:
            return self.end[op]
        gaps = [min(self.gap, duration) for duration in self.mode_durations(op)]
        return self.end[op] - (gaps[0] if len(set(gaps)) == 1 else LinearExpr.weighted_sum(self.in_mode[op], gaps))

    def launched(self, op: int) -> LinearExpr | int:
        """Return the time at which the host has launched the op."""
        awaited, lag_ns = self.problem.launches[op] if self.problem.launches else (NO_OP, 0)
        return self.units(lag_ns) if awaited == NO_OP else self.end[awaited] + self.units(lag_ns)

    def units(self, time_ns: int) -> int:
        return time_ns // self.unit_ns

    def mode_durations(self, op: int) -> list[int]:
        return [self.units(mode.duration_ns) for mode in self.problem.modes[op]]

    def may_queue(self, op: int) -> bool:
        return self.problem.capacity == "queue" and any(any(mode.demand) for mode in self.problem.modes[op])

    def _new_duration(self, name: str, op: int) -> IntVar:
        return self.model.new_int_var_from_domain(Domain.from_values(self.mode_durations(op)), name)

    def _new_modes(self, name: str, op: int) -> list[Literal]:
        if (count := len(self.problem.modes[op])) == 1:
            return [self.model.true]
        return [self.model.new_bool_var(member_name(name, mode)) for mode in range(count)]

    def _new_streams(self, name: str, op: int) -> dict[int, IntVar]:
        return {stream: self.model.new_bool_var(member_name(name, stream)) for stream in self._choices[op]}

    def _new_ready(self, name: str, op: int) -> IntVar:
        return self.model.new_int_var(0, self.horizon, name) if self.may_queue(op) else self.start[op]

    def _new_apart(self, name: str, pair: Pair) -> IntVar:
        """On whichever stream the first op is, the two are apart just if the second is not there too."""
        apart, second_on = self.model.new_bool_var(name), self.on_stream[pair[1]]
        for stream, first_there in self.on_stream[pair[0]].items():
            if stream in second_on:
                self.model.add_bool_or(~first_there, second_on[stream], apart)
                self.model.add_bool_or(~first_there, ~second_on[stream], ~apart)
            else:
                self.model.add_implication(first_there, apart)
        return apart
