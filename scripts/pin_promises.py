#!/usr/bin/env python3
"""Add what the manual newly shows of the API and the command line to tests/promises/surface.txt. It removes nothing.

Each line is one fact that a user's program may rely on. A test fails if one no longer holds, or is not pinned yet.
"""

import ast
import contextlib
import dataclasses
import inspect
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import streamplan
from streamplan.cli import main

ROOT = Path(__file__).resolve().parents[1]
PINNED = ROOT / "tests/promises/surface.txt"
BUILT_BY_USERS = {
    *("Graph", "Op", "Mode", "Work", "Edge", "Hardware", "Link", "Device", "Roofline"),
    *("Plan", "Stream", "Event", "Transfer", "Pipeline", "Stage", "Flow", "Buffer", "Request"),
}
"""Users only receive the other classes, so their constructors are no promise."""
_BY_POSITION = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
_PROTOCOLS = "__bool__", "__getitem__", "__iter__", "__len__"

Facts = Iterator[tuple[str, bool]]
"""Each fact that holds, and whether the manual shows it."""


class Manual:
    """What the code blocks and code spans of the user pages show."""

    def __init__(self, root: Path = ROOT) -> None:
        pages = [page for page in (root / "README.md", *root.glob("docs/**/*.md")) if page.name != "contributing.md"]
        text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
        code = [block or span for block, span in re.findall(r"^```\w*\n((?s:.*?))^```|`([^`]+)`", text, re.MULTILINE)]
        self._words = {word for shape in (r"\w+", r"[\w-]+") for word in re.findall(shape, " ".join(code))}
        self.positions: dict[str, int] = {}
        """The most arguments that any call passes by position, by the name that it calls."""
        for piece in code:
            with contextlib.suppress(SyntaxError):
                # A signature writes an optional argument as `name=`.
                for call in ast.walk(ast.parse(re.sub(r"=(?=[,)])", "=None", piece))):
                    if isinstance(call, ast.Call):
                        name = ast.unparse(call.func).rpartition(".")[2]
                        self.positions[name] = max(self.positions.get(name, 0), len(call.args))

    def shows(self, name: str) -> bool:
        """Whether a page has the name. A field in nanoseconds may stand there as a file has it, in microseconds."""
        return name in self._words or re.sub("_ns$", "_us", name) in self._words


def surface(manual: Manual) -> dict[str, bool]:
    facts = [fact for name in streamplan.__all__ for fact in _of_item(name, getattr(streamplan, name), manual)]
    facts += _of_command("streamplan", main, manual)
    context = click.Context(main)
    for name in main.list_commands(context):
        facts += _of_command(f"streamplan {name}", main.get_command(context, name), manual)
    return dict(facts)


def _of_item(name: str, item: Any, manual: Manual) -> Facts:
    if not inspect.isclass(item) or name in BUILT_BY_USERS:
        yield from _of_call(name, item, manual)
    if not inspect.isclass(item):
        return
    yield f"{name}: a class", True
    for base in item.__mro__[1:]:
        if issubclass(base, BaseException):
            yield f"{name}: a kind of {base.__name__}", base is not BaseException
    ours = [base for base in item.__mro__ if base.__module__.startswith("streamplan")]
    members = {member: value for base in reversed(ours) for member, value in vars(base).items()}
    fields = [field.name for field in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else []
    for member in {*members, *fields}:
        if member in _PROTOCOLS or not member.startswith("_"):
            is_method = inspect.isfunction(members.get(member))
            is_shown = member in _PROTOCOLS or (member in manual.positions if is_method else manual.shows(member))
            yield f"{name}.{member}: {'callable' if is_method else 'readable'}", is_shown


def _of_call(name: str, call: Any, manual: Manual) -> Facts:
    parameters = inspect.signature(call).parameters.values()
    needed = [one.name for one in parameters if one.default is one.empty and one.kind is not one.VAR_KEYWORD]
    yield f"{name}: needs only ({', '.join(needed)})", True
    for at, one in enumerate(parameters):
        if one.kind is one.VAR_KEYWORD:
            options = [option for options in typing.get_args(one.annotation) for option in options.__annotations__]
            yield from ((f"{name}: takes {option}", manual.shows(option)) for option in options)
            continue
        yield f"{name}: takes {one.name}", manual.shows(one.name)
        if one.kind in _BY_POSITION:
            yield f"{name}: takes {one.name} at position {at}", at < manual.positions.get(name, 0)


def _of_command(name: str, command: Any, manual: Manual) -> Facts:
    options = [one for one in command.params if isinstance(one, click.Option)]
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    needed = [f"{sum(one.required for one in arguments)} by position", *(o.opts[-1] for o in options if o.required)]
    yield f"{name}: needs only ({', '.join(needed)})", True
    yield from ((f"{name}: takes an argument at position {at}", True) for at in range(len(arguments)))
    for option in options:
        kind = "alone" if option.is_flag else "with a value, repeated" if option.multiple else "with a value"
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{name}: takes {flag} {kind}", manual.shows(flag)
        for choice in getattr(option.type, "choices", ()):
            yield f"{name}: {option.opts[-1]} may be {choice}", manual.shows(choice)
        if isinstance(option.default, int | float | str) and not option.is_flag:
            yield f"{name}: {option.opts[-1]} defaults to {option.default!r}", manual.shows(option.opts[-1])


if __name__ == "__main__":
    known = set(PINNED.read_text(encoding="utf-8").splitlines())
    shown = {fact for fact, is_shown in surface(Manual()).items() if is_shown}
    PINNED.write_text("".join(f"{fact}\n" for fact in sorted(known | shown)), encoding="utf-8")
    print(f"{len(shown - known)} new in {PINNED}")
