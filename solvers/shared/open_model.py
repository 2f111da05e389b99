"""What the CP-SAT and MILP models offer to users who write them out, or add constraints of their own."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.plan import Plan

Expression = Any
"""A number, or a variable or linear expression of the solver's own library."""
MAX_NAME = 40
_NAME = re.compile(r"\b([a-z_]+)\(([0-9,]+)\)")
_OP_INDICES = {
    **dict.fromkeys(("start", "start_us", "end", "duration", "ready", "released", "released_at_launch"), "o"),
    **dict.fromkeys(("on_time", "on_stream", "in_mode", "is_short", "released_by_arrival"), "o"),
    **dict.fromkeys(("event", "ordered", "before", "covers", "apart", "same_stream", "ends_before"), "oo"),
    **dict.fromkeys(("released_by", "runs_at_ready", "held_at_ready", "starts_at_end", "first_consumer"), "oo"),
    **dict.fromkeys(("runs_before", "leaves", "arrives", "transfer_ns", "transfer_time"), "oo"),
    **dict.fromkeys(("through", "superseded", "in_reach", "out_of_reach"), "ooo"),
    **dict.fromkeys(("joins", "sent_before", "leads_to"), "oooo"),
    "fresh_units": "-o",
    "passed_units": "-oo",
    "on_device": "u",
    "same_device": "uu",
}
"""For each family of variables: which of its first indices are ops, and which are units, named by their first op."""


@dataclass(frozen=True)
class Terms:
    """A model's variables, by the problem's op numbers. What a model lacks is empty or None."""

    value_ns: Expression
    """The makespan, or the period."""
    together: Callable[[int, int], Expression]
    """1 if two ops share a stream or, in a model of several devices, a device."""
    start_ns: Sequence[Expression] = ()
    end_ns: Sequence[Expression] = ()
    on_stream: Sequence[Mapping[int, Expression]] = ()
    on_device: Sequence[Mapping[int, Expression]] = ()
    in_mode: Sequence[Mapping[int, Expression]] = ()
    stream_count: Expression = None
    event_count: Expression = None


class Candidate(NamedTuple):
    """One solution: the plans that it may stand for, still to be checked, and the model's own times."""

    plans: Sequence[Plan]
    value_ns: float
    start_ns: Sequence[float] = ()
    is_best: bool = False
    """The solver proved that no solution that is left is better."""


class OpenModel(Protocol):
    native: Any
    terms: Terms
    is_exact: bool
    """Its optimum is the best plan's simulated value. Otherwise it relaxes some rule."""
    has_no_solution: bool
    """The last search proved that there is none."""

    def add(self, constraint: Any) -> None: ...

    def variable_names(self) -> list[str]: ...

    def written(self, suffix: str, readable: Callable[[str], str]) -> bytes: ...

    def candidates(self, budget: Budget) -> Iterator[Candidate]:
        """Yield the best solution found, and then on one device the best with other decisions, and so on."""

    def candidate_of(self, values: Mapping[int, float]) -> Candidate | None:
        """Read values, by position in `variable_names`. Return None if they break a constraint."""


class EveryMapping(MappingProblem):
    """A mapping problem in which twin devices are told apart, so that a user's constraint may name one."""

    @cached_property
    def symmetry_classes(self) -> Sequence[Sequence[int]]:
        return [[device] for device in self.devices]


def readable_names(ops: Sequence[str], units: Sequence[Sequence[int]] = ()) -> Callable[[str], str]:
    """Return a function that turns each `start(3)` of a text into `start(conv1)`, in characters that LP files allow."""
    names: dict[str, None] = {}
    for number, op in enumerate(ops):
        name = re.sub(r"[^A-Za-z0-9_.]", "_", op)[-MAX_NAME:]
        names[f"{name}#{number}" if name in names else name] = None
    spelt = {"o": list(names), "u": [list(names)[members[0]] for members in units]}

    def rename(match: re.Match[str]) -> str:
        indices = match[2].split(",")
        for at, kind in enumerate(_OP_INDICES.get(match[1], "")[: len(indices)]):
            indices[at] = spelt[kind][int(indices[at])] if kind in spelt else indices[at]
        return f"{match[1]}({','.join(indices)})"

    return lambda text: _NAME.sub(rename, text)
