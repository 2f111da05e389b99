"""Turns the columns of a table's row, or the attributes of a node or an edge, into the fields of the graph file."""

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from streamplan.formats.graph_json import op_to_json
from streamplan.formats.saved_tables import folded
from streamplan.formats.table_numbers import NS_PER_UNIT
from streamplan.importers import attribute_values as values
from streamplan.importers.attribute_names import Meaning, Spellings, meanings
from streamplan.importers.attribute_values import NumberReader, plain_number
from streamplan.importers.collectives import is_collective
from streamplan.importers.source import ReadOptions
from streamplan.models.errors import InputError, listing, quote, warn
from streamplan.models.op import Op
from streamplan.models.values import to_us

Attributes = Mapping[str, object]
NO_ATTRIBUTES: Attributes = MappingProxyType({})

_Slot = tuple[str, str]
"""A field, and the key within it if the field is an object."""
_SIZES = {"weight_bytes", "state_bytes", "bytes", "output_bytes"}
_FLAGS = {"exclusive", "backward", "collective", "streamless", "sync", "guessed"}
_OBJECTS = {"weights", "work"}
_NESTED = {"modes", "work", "hardware", "constraints"}
_TEXTS = {"type", "stream", "group", "origin", "tensor", "meta"}
_MAX_ADVISED = 12


@dataclass
class FieldReader:
    """Reads one kind of item, such as the nodes of a drawing, whose attributes have the given names."""

    names: Collection[str]
    fields: Spellings
    options: ReadOptions
    number: NumberReader = plain_number
    is_text: bool = True
    """The file holds only text, so an empty string is no value, and text in `meta` may stand for JSON."""
    is_drawn: Callable[[str], bool] = lambda _name: False
    """Tells the attributes that only say how an item looks, which no message mentions."""

    def __post_init__(self) -> None:
        duration_from = self.options.duration_from if "duration_us" in self.fields else None
        self.meanings = meanings(self.names, self.fields, self.options.pools, duration_from)
        # Of two values for one field, that of the better name wins: the user's own spelling, or one with a unit.
        self._precedence = {
            name: (found.rank, name != duration_from, found.field == "duration_us" and not found.unit)
            for name, found in self.meanings.items()
        }
        self._has_counts = any(found.field == "demand" and not found.key for found in self.meanings.values())
        self._infers_collectives = all(found.field != "collective" for found in self.meanings.values())
        self._overruled: dict[str, str] = {}
        self._unitless: dict[str, None] = {}
        self._unused: dict[str, None] = {}

    def read(self, own: Attributes, defaults: Attributes = NO_ATTRIBUTES) -> dict[str, Any]:
        """Returns an item's fields. Its own attributes override the defaults, however each is spelt."""
        given = {name: own[name] for name in own if name in self.meanings}
        overridden = {self.meanings[name][:2] for name in given}
        inherited = {
            name: defaults[name]
            for name in defaults
            if name in self.meanings and self.meanings[name][:2] not in overridden
        }
        pool, unit = self._qualifiers(inherited | given)
        found = self._slots(given, pool, unit)
        if inherited:
            found = self._slots(inherited, pool, unit) | found
        fields: dict[str, Any] = {field: value for (field, key), value in found.items() if not key}
        for (field, key), value in found.items():
            if key:
                if not isinstance(whole := fields.get(field, {}), Mapping):
                    raise InputError(f"{field} is given both whole and as {quote(f'{field}.{key}')}; keep one")
                fields[field] = {**whole, key: value}
        if self._infers_collectives and isinstance(kind := fields.get("type"), str) and is_collective(kind):
            fields["collective"] = True
        return fields

    def _qualifiers(self, attributes: Attributes) -> tuple[str, str]:
        """Finds the pool for a bare count of cores, and the unit for a bare duration."""
        pool = unit = pool_name = ""
        for name, value in attributes.items():
            if (field := self.meanings[name].field) in ("pool", "unit", "time_unit") and not _is_unset(value):
                if field == "time_unit" or (field == "unit" and folded(str(value)) in NS_PER_UNIT):
                    unit = str(value)
                elif field == "pool" or not pool:
                    pool, pool_name = values.pool_named(str(value), self.options.pools), name
        if pool and not self._has_counts:
            self._unused[pool_name] = None
        return pool, unit

    def _slots(self, attributes: Attributes, pool: str, unit: str) -> dict[_Slot, object]:
        found: dict[_Slot, object] = {}
        source: dict[_Slot, str] = {}
        for name in sorted(attributes, key=self._precedence.__getitem__):
            given = attributes[name]
            if _is_unset(given) and (self.is_text or given != "" or self.meanings[name].field not in _TEXTS):
                continue
            try:
                entries = list(self._entries(name, given, pool, unit))
            except InputError as error:
                raise InputError(f"{error} (in {quote(name)})") from None
            for slot, value in entries:
                if found.setdefault(slot, value) is value or found[slot] == value:
                    source.setdefault(slot, name)
                elif (other := source[slot]) == name:
                    raise InputError(f"{quote(name)} gives {quote(slot[1])} twice; keep one")
                elif self._precedence[other] == self._precedence[name]:
                    raise InputError(f"{quote(other)} and {quote(name)} mean the same, but differ; keep one")
                else:
                    self._overruled[name] = other
        return found

    def _entries(self, name: str, given: object, pool: str, unit: str) -> Iterator[tuple[_Slot, object]]:
        field, key, _, _ = meaning = self.meanings[name]
        if field == "demand" and key and not (isinstance(given, str) or _is_number(given)):
            self._unused[name] = None  # Such as a networkx node's `vector`.
        elif field == "demand":
            yield from (((field, pool), units) for pool, units in self._demand(given, key or pool))
        elif field == "duration_us":
            yield (field, key), self._duration_us(name, given, unit)
        elif field not in ("pool", "unit", "time_unit"):
            value = self._value(meaning, given)
            if field in _OBJECTS and not key and isinstance(value, Mapping) and all(value):
                yield from (((field, inner), item) for inner, item in value.items())
            else:
                yield (field, key), value

    def _demand(self, given: object, pool: str) -> Iterable[tuple[str, object]]:
        if isinstance(given, str):
            return values.parse_demand(given, pool, self.options.pools)
        if isinstance(given, Mapping):
            return given.items()
        return [(pool or values.ANY_POOL, given)] if _is_number(given) else [("", given)]

    def _duration_us(self, name: str, given: object, unit: str) -> object:
        """Takes the unit from the value, else from the item's own unit, else from the attribute's name."""
        if isinstance(given, str):
            amount, stated = self.number(given)
        elif isinstance(given, int | float) and _is_number(given) and 0 <= given < 1e30:
            amount, stated = given, ""
        else:
            return given
        if not (unit := stated or unit or self.meanings[name].unit) and self.options.duration_from is None:
            self._unitless[name] = None
        return to_us(values.parse_ns(amount, unit or "us"))

    def _value(self, meaning: Meaning, given: object) -> object:
        """Converts what can be converted, and leaves the rest for the graph file's own check to refuse."""
        field, key, unit, _ = meaning
        is_size = field in _SIZES or (field == "weights" and key) or (field, key) == ("work", "moved_bytes")
        if not isinstance(given, str):
            if is_size and isinstance(given, int | float) and _is_number(given) and 0 <= given < 1e30:
                return values.parse_bytes(given, unit)
            if field in _FLAGS and _is_number(given) and given in (0, 1):
                return bool(given)
            return str(given) if field in ("type", "tensor", "origin", "name") and _is_number(given) else given
        if is_size or (field == "work" and key in ("flops", "cores", "ranks", "float_bytes", "sent_bytes")):
            amount, stated = self.number(given)
            return values.parse_bytes(amount, stated or unit)
        if field == "launch_us":
            amount, stated = self.number(given)
            return to_us(values.parse_ns(amount, stated or "us"))
        if field == "timing" or (field, key) == ("work", "kind"):
            return folded(given).strip()
        if field == "weights":
            return values.parse_weights(given, self.number)
        if (field, key) == ("work", "dims") or (not key and (field in _NESTED or (field == "meta" and self.is_text))):
            return values.parse_nested(given)
        return (
            values.parse_flag(given) if field in _FLAGS else values.parse_device(given) if field == "device" else given
        )

    def missing_duration(self, items: Iterable[Attributes], noun: str) -> str:
        """Advises on an op without a duration, naming the unread attributes of `items` that hold numbers."""
        numeric = {
            name: None
            for item in items
            for name, value in item.items()
            if name not in self.meanings and not self.is_drawn(name) and self._holds_number(value)
        }
        seen = f"the numeric {noun}s are {listing(list(numeric))}" if numeric else f"no other {noun} holds numbers"
        if (wanted := self.options.duration_from) is None:
            return f"give it duration_us, or name the {noun} that holds durations with --duration-from; {seen}"
        if any(meaning.field == "duration_us" for meaning in self.meanings.values()):
            return f"give it {quote(wanted)}, which --duration-from names"
        return f"--duration-from names {quote(wanted)}, which no op has; {seen}"

    def _holds_number(self, value: object) -> bool:
        try:
            return _is_number(value) or (isinstance(value, str) and bool(self.number(value)))
        except InputError:
            return False

    def warn(self, where: str, noun: str) -> None:
        """Names the attributes that were ignored, and the durations whose unit was assumed."""
        for name, other in self._overruled.items():
            warn(f"{where}: the {noun} {quote(name)} is ignored where {quote(other)} gives another value")
        for name in (name for name in self._unitless if name not in self._overruled):
            warn(f"{where}: {quote(name)} names no unit, so it is read as us")
        unread = [name for name in self.names if name in self._unused or name not in self.meanings]
        read = {meaning.field for meaning in self.meanings.values()}
        spare = [field for field in self.fields if field not in read]
        warn_ignored(where, noun, [name for name in unread if not self.is_drawn(name)], spare)


def op_attributes(op: Op) -> dict[str, Any]:
    """Returns the attributes that read back as this op: its fields, and `collective` if its type would mislead."""
    return op_to_json(op) | ({"collective": op.collective} if op.type and is_collective(op.type) else {})


def warn_ignored(where: str, noun: str, names: list[str], fields: Collection[str] = ()) -> None:
    """Names what is not read, with the field that each may be a misspelling of."""
    if not names:
        return
    advice = ""
    for name in names[:_MAX_ADVISED]:
        alike = [field for field in fields if abs(len(field) - len(name)) < 3]
        for field in difflib.get_close_matches(folded(name), alike, n=1, cutoff=0.8):
            advice += f"; for {quote(name)}," if names[1:] else ";"
            advice += f" did you mean {quote(field)}?"
    subject = f"the {noun}s {listing(names, most=40)} are" if names[1:] else f"the {noun} {quote(names[0])} is"
    warn(f"{where}: {subject} ignored{advice.replace('?;', ';')}")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_unset(value: object) -> bool:
    """Whether a value stands for no value: Graphviz writes an empty string, and pandas NaN."""
    return value is None or (isinstance(value, str) and not value) or (isinstance(value, float) and math.isnan(value))
