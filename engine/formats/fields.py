"""Defines the value types of the JSON formats, each with the advice that its error gives."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Discriminator, FailFast, Field, GetPydanticSchema, WithJsonSchema
from pydantic_core import core_schema as core

from streamplan.models.limits import MAX_DURATION_NS, MAX_WHOLE

CLOSED = ConfigDict(extra="forbid", strict=True)
WANTED = "wanted"
"""The type of an error whose message says what to give."""

SHORT, FULL = "<short>", "<full>"
"""Tags for an item that has a short form beside its object form."""

_MAX_US = MAX_DURATION_NS // 1000
_T = TypeVar("_T")


def _one_of(wanted: str, *choices: core.CoreSchema) -> GetPydanticSchema:
    schema = core.union_schema(
        list(choices), auto_collapse=False, mode="left_to_right", custom_error_type=WANTED, custom_error_message=wanted
    )
    return GetPydanticSchema(lambda _source, _handler: schema)


def _whole(least: int) -> tuple[core.CoreSchema, core.CoreSchema]:
    """Return the schemas of a whole number, which accept 24 and 24.0 but neither "24" nor true."""
    from_float: list[core.CoreSchema] = [
        core.float_schema(strict=True),
        core.int_schema(strict=False, ge=least, le=MAX_WHOLE),
    ]
    return core.int_schema(strict=True, ge=least, le=MAX_WHOLE), core.chain_schema(from_float)


def short_or_full(is_short: Callable[[Any], bool], wanted: str) -> Discriminator:
    def form(value: Any) -> str | None:
        return FULL if isinstance(value, dict) else SHORT if is_short(value) else None

    return Discriminator(form, custom_error_type=WANTED, custom_error_message=wanted)


Whole = Annotated[
    int, _one_of("a whole number, 0 or more", *_whole(0)), WithJsonSchema({"type": "integer", "minimum": 0})
]
Natural = Annotated[
    int, _one_of("a whole number, 1 or more", *_whole(1)), WithJsonSchema({"type": "integer", "minimum": 1})
]
Microseconds = Annotated[
    float,
    _one_of(
        f"a finite number of microseconds, from 0 to {_MAX_US:.0e}",
        core.float_schema(strict=True, allow_inf_nan=False, ge=0, le=_MAX_US),
    ),
    WithJsonSchema({"type": "number", "minimum": 0, "maximum": _MAX_US}),
]
Positive = Annotated[
    float,
    _one_of("a finite number above 0", core.float_schema(strict=True, allow_inf_nan=False, gt=0)),
    WithJsonSchema({"type": "number", "exclusiveMinimum": 0}),
]
Rate = Annotated[
    float,
    _one_of("a number from 1e-9 to 1e12", core.float_schema(strict=True, allow_inf_nan=False, ge=1e-9, le=1e12)),
    WithJsonSchema({"type": "number", "minimum": 1e-9, "maximum": 1e12}),
]
"""Times are divided by it, so it is bounded on both sides."""
Label = Annotated[
    str | int,
    _one_of("a string or a whole number", core.str_schema(strict=True), *_whole(-MAX_WHOLE)),
    WithJsonSchema({"type": ["string", "integer"]}),
]
Pair = Annotated[list[str], Field(min_length=2, max_length=2)]
Items = Annotated[list[_T], FailFast()]
