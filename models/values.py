"""Units and the checks that all models share. Inside, time is integer nanoseconds and size is integer bytes."""

import math
import operator
from collections.abc import Mapping
from typing import Any

from immutabledict import immutabledict

from streamplan.models.errors import InputError, quote
from streamplan.models.limits import MAX_UNITS

EMPTY: Mapping[Any, Any] = immutabledict()


def to_ns(microseconds: float) -> int:
    """Microseconds as the files hold them, to nanoseconds; halves go to even."""
    return round(microseconds * 1000)


def to_us(nanoseconds: int) -> float:
    return nanoseconds / 1000


def show_us(nanoseconds: int) -> str:
    """A time for people, exact and with no trailing zeros: `15.9 us`."""
    return f"{nanoseconds / 1000:.3f}".rstrip("0").rstrip(".") + " us"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show_bytes(size: int) -> str:
    """A size for people: `512 B`, `1.5 GiB`."""
    power = min(4, max(0, size.bit_length() - 1) // 10)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def count(value: Any, what: str, least: int = 0, most: float = math.inf) -> int:
    """`value` as a plain int, if it is a whole number in range."""
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{what} is {value!r}; give a whole number") from None
    if number < least:
        raise InputError(f"{what} is {_show_whole(number)}; give {least} or more")
    if number > most:
        raise InputError(f"{what} is {_show_whole(number)}; give at most {most}")
    return number


def _show_whole(number: int) -> str:
    return str(number) if abs(number) < 10**40 else f"about {'-' * (number < 0)}1e{math.log10(abs(number)):.0f}"


def positive(value: float, what: str) -> None:
    if not 0 < value < math.inf:
        raise InputError(f"{what} is {value}; give a finite number above 0")


def counts(values: Mapping[str, int], what: str, most: float = math.inf) -> Mapping[str, int]:
    """A frozen copy of a table of whole numbers."""
    if values is EMPTY or not values:
        return EMPTY
    if all(type(value) is int and 0 <= value <= most for value in values.values()):
        return values if isinstance(values, immutabledict) else immutabledict(values)
    return immutabledict({key: count(value, f"{what} {quote(key)}", most=most) for key, value in values.items()})


def units(demand: Mapping[str, int], what: str) -> Mapping[str, int]:
    """A frozen demand without its zeros, so that equal demands compare equal."""
    if type(demand) is immutabledict:  # usually one that is checked already, so this path is kept short
        for wanted in demand.values():
            if type(wanted) is not int or not 0 < wanted <= MAX_UNITS:
                break
        else:
            return demand
    checked = counts(demand, what, MAX_UNITS)
    return checked if all(checked.values()) else immutabledict({pool: n for pool, n in checked.items() if n})


def settle(model: object, **fields: object) -> None:
    """Store normalised fields on a frozen dataclass, from its `__post_init__`."""
    for name, value in fields.items():
        object.__setattr__(model, name, value)
