"""Users' own constraints on a graph's plans. They change no execution rule: they only make some plans invalid."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.values import count, settle, show_us

Kind = Literal[
    "same_stream", "different_streams", "same_device", "different_devices", "order", "no_overlap", "deadline"
]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, slots=True)
class Constraint:
    """A condition that every plan must meet, on the ops with these names."""

    kind: Kind
    ops: tuple[str, ...]
    by_ns: int | None = None
    """For a deadline: the time by which each of the ops has finished."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            advice = suggestion(str(self.kind), KINDS, f"the kinds are {listing(KINDS)}")
            raise InputError(f"a constraint has the unknown kind {quote(self.kind)}; {advice}")
        if isinstance(self.ops, str) or not isinstance(self.ops, Iterable):
            raise InputError(f"the ops of {self.kind} are {quote(self.ops)}; give a list of their names")
        settle(self, ops=tuple(self.ops))
        if not all(isinstance(name, str) for name in self.ops):
            raise InputError(f"{self.kind} has an op that is no string; give a list of names")
        if (self.by_ns is None) == (self.kind == "deadline"):
            fault = (
                "has no time; give it one" if self.by_ns is None else "has a time, as only a deadline may; remove it"
            )
            raise InputError(f"{self.kind} [{listing(self.ops)}] {fault}")
        if self.by_ns is not None:
            settle(self, by_ns=count(self.by_ns, "a deadline in ns", most=MAX_DURATION_NS))
        if len(self.ops) < (least := 1 if self.kind == "deadline" else 2):
            raise InputError(f"{self} has too few ops; give it {least} or more")
        if len(set(self.ops)) < len(self.ops):
            last = {name: at for at, name in enumerate(self.ops)}
            twice = next(name for at, name in enumerate(self.ops) if last[name] != at)
            raise InputError(f"{self} names {quote(twice)} twice; name each op once")

    def __str__(self) -> str:
        time = "" if self.by_ns is None else f" by {show_us(self.by_ns)}"
        return f"{self.kind} [{listing(self.ops, most=6)}]{time}"


def require_known_ops(constraints: Iterable[Constraint], names: Collection[str]) -> None:
    """Refuse a constraint on an op that the graph lacks."""
    for constraint in constraints:
        if not isinstance(constraint, Constraint):
            raise InputError(f'a constraint is {quote(constraint)}; give one like Constraint("order", ["a", "b"])')
        for name in constraint.ops:
            if name not in names:
                advice = suggestion(name, names, "add that op or remove the constraint")
                raise InputError(f"the constraint {constraint} names the unknown op {quote(name)}; {advice}")
