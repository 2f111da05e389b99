"""Validates a JSON document against one of streamplan's formats, with errors that name the faulty item."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails

from streamplan.formats.fields import FULL, SHORT, WANTED
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.limits import check_graph_size
from streamplan.models.values import to_ns

VERSION = 1

_T = TypeVar("_T")
_Path = Sequence[str | int]
_SIGNS = {
    "graph": {"ops"},
    "plan": {"streams"},
    "hardware": {"resources", "event_latency_us", "link"},
    "pipeline": {"stages"},
}
_BYTES_AN_ITEM = 1024
_OTHERS = "additionalProperties"
_NOUNS = {"graph": "a graph", "plan": "a plan", "hardware": "a hardware description", "pipeline": "a pipeline"}
_WANTED = {
    "string_type": "a string",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "an object",
    "too_short": 'two op names, as ["from", "to"]',
    "too_long": 'two op names, as ["from", "to"]',
}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Format(Generic[_T]):
    """One kind of file, defined by a TypedDict."""

    def __init__(self, kind: str, definition: type[_T]) -> None:
        self.kind, self.definition = kind, definition
        self.tag = f"streamplan.{kind}/{VERSION}"

    @cached_property
    def _adapter(self) -> TypeAdapter[_T]:
        return TypeAdapter(self.definition)

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return self.schema()

    def schema(self) -> dict[str, Any]:
        """Return the JSON Schema that is published for this format."""
        dialect = "https://json-schema.org/draft/2020-12/schema"
        schema = self._adapter.json_schema(schema_generator=_Untitled)
        schema["properties"]["$schema"] = {"type": "string"}
        return {"$schema": dialect, **schema, "title": self.tag}

    def validate(self, document: Any) -> _T:
        """Return the document with its whole numbers as ints, or raise InputError about its first fault."""
        self._check_kind(document)
        sizes = {key: len(items) for key, items in document.items() if isinstance(items, list)}
        check_graph_size(sizes.get("ops", 0), sizes.get("edges", 0))
        # pydantic aborts the process if memory runs out while it copies the document, so fail here, with MemoryError.
        bytes(_BYTES_AN_ITEM * sum(sizes.values()))
        try:
            return self._adapter.validate_python({k: v for k, v in document.items() if k != "$schema"})
        except ValidationError as error:
            faults = error.errors(include_url=False)
        # A misspelt field is also a missing one, and the spelling is the better clue.
        fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
        raise InputError(self._explain(fault, document))

    def _check_kind(self, document: Any) -> None:
        wanted = _NOUNS[self.kind]
        if not isinstance(document, dict):
            raise InputError(f"the file holds {_show(document)}; give {wanted}, which is a JSON object")
        if "format" not in document:
            kinds = [kind for kind, signs in _SIGNS.items() if signs & document.keys()]
            kind, version = self.kind if self.kind in kinds or not kinds else kinds[0], VERSION
        elif match := re.fullmatch(
            r"streamplan\.(graph|plan|hardware|pipeline)/([1-9][0-9]{0,8})", str(document["format"])
        ):
            kind, version = match[1], int(match[2])
        else:
            raise InputError(f"format is {_show(document['format'])}; for {wanted}, write {quote(self.tag)}")
        if kind != self.kind:
            raise InputError(f"this is {_NOUNS[kind]}, not {wanted}; check the order of the files")
        if version > VERSION:
            raise InputError(f"format {quote(document['format'])} is newer than {quote(self.tag)}; upgrade streamplan")

    def _explain(self, fault: ErrorDetails, document: Any) -> str:
        path = [step for step in fault["loc"] if step not in (SHORT, FULL)]
        if fault["type"] in ("extra_forbidden", "missing"):
            place, field = _place(document, path[:-1]) or f"the {self.kind}", str(path[-1])
            if fault["type"] == "missing":
                return f"{place} lacks the field {quote(field)}; add it"
            known = _fields_at(self._schema, path[:-1])
            otherwise = 'move it into "meta"' if "meta" in known else f"the fields are {listing(known, most=20)}"
            return f"{place} has the unknown field {quote(field)}; {suggestion(field, known, otherwise)}"
        found = f"{_place(document, path) or 'a field name'} is {_show(fault['input'])}"
        if fault["type"] == "literal_error":
            return f"{found}; give {fault['ctx']['expected']}".replace("'", '"')
        if wanted := fault["msg"] if fault["type"] == WANTED else _WANTED.get(fault["type"]):
            return f"{found}; give {wanted}"
        return f"{found}; {fault['msg'].lower()}"


@contextlib.contextmanager
def reading(where: str, others: Sequence[str] = ()) -> Iterator[None]:
    """Start each InputError raised inside with `where`, unless it starts with that or one of `others` already."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{where}: ", *others)):
            raise
        raise InputError(f"{where}: {error}") from None


def stem(where: str) -> str:
    """Return a file's name without its folder, `.gz` and extension."""
    return PurePath(where.removesuffix(".gz")).stem


def present(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def in_ns(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each `_us` field of a file to the `_ns` field of a model."""
    return dict((k[:-2] + "ns", to_ns(v)) if k.endswith("_us") else (k, v) for k, v in fields.items())


def _show(value: Any) -> str:
    if isinstance(value, str):
        return quote(value)
    try:
        text = json.dumps(value, default=repr)
    except (RecursionError, TypeError, ValueError):
        text = type(value).__name__
    return text if len(text) <= 60 else f"{text[:57]}..."


def _place(document: Any, path: _Path) -> str:
    """Describe a path into the document as people would say it: `op "qk": demand.aic`."""
    owner = ""
    if len(path) > 1 and isinstance(path[1], int):
        owner, path = _item(str(path[0]), path[1], document[path[0]][path[1]]), path[2:]
    steps = (f"[{s}]" if isinstance(s, int) else f".{s}" if s.isidentifier() else f"[{quote(s)}]" for s in path)
    return ": ".join(filter(None, [owner, "".join(steps).removeprefix(".")]))


def _item(field: str, at: int, item: Any) -> str:
    if isinstance(item, dict):
        if isinstance(item.get("name"), str) and field in ("ops", "stages"):
            return f"{field.removesuffix('s')} {quote(item['name'])}"
        ends = item.get("from", item.get("record")), item.get("to", item.get("wait"))
        if all(isinstance(end, str) for end in ends):
            return f"{field.removesuffix('s')} {listing(ends, ' -> ')}"
    return f"{field}[{at}]"


def _fields_at(schema: dict[str, Any], path: _Path) -> list[str]:
    def forms(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for form in node.get("anyOf", node.get("oneOf", ())):
            yield from forms(form)
        yield schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    nodes = [schema]
    for step in path:
        inside = (
            node.get("items") if isinstance(step, int) else node.get("properties", {}).get(step) or node.get(_OTHERS)
            for node in nodes
        )
        nodes = [form for node in inside if node for form in forms(node)]
    return [name for node in nodes for name in node.get("properties", ())]
