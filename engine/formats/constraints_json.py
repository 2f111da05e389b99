"""Reads and writes the `constraints` of a graph file."""

from collections.abc import Iterable
from typing import Any

from pydantic import with_config
from typing_extensions import TypedDict

from streamplan.formats.documents import present, reading
from streamplan.formats.fields import CLOSED, Microseconds
from streamplan.models.constraints import KINDS, Constraint
from streamplan.models.errors import InputError, listing
from streamplan.models.values import to_ns, to_us


@with_config(CLOSED)
class ConstraintJson(TypedDict, total=False):
    """A condition on plans: one kind, with the names of its ops. A deadline also has `by_us`."""

    same_stream: list[str]
    different_streams: list[str]
    same_device: list[str]
    different_devices: list[str]
    order: list[str]
    no_overlap: list[str]
    deadline: list[str]
    by_us: Microseconds


def constraints_from_json(checked: Iterable[ConstraintJson]) -> tuple[Constraint, ...]:
    return tuple(_constraint(item, f"constraints[{at}]") for at, item in enumerate(checked))


def _constraint(checked: ConstraintJson, where: str) -> Constraint:
    kinds = [kind for kind in KINDS if kind in checked]
    if not kinds:
        raise InputError(f"{where} has no kind; give it one of {listing(KINDS)}, with a list of ops")
    if len(kinds) > 1:
        raise InputError(f"{where} has {listing(kinds, ' and ')}; give each kind an object of its own")
    if kinds == ["deadline"] and "by_us" not in checked:
        raise InputError(f'{where} lacks the field "by_us"; add the time of the deadline')
    with reading(where):
        return Constraint(kinds[0], tuple(checked[kinds[0]]), to_ns(checked["by_us"]) if "by_us" in checked else None)


def constraints_to_json(constraints: Iterable[Constraint]) -> list[dict[str, Any]]:
    return [
        present({one.kind: list(one.ops), "by_us": None if one.by_ns is None else to_us(one.by_ns)})
        for one in constraints
    ]
