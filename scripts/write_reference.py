#!/usr/bin/env python3
"""Write the manual's lists of commands and of the Python API from the code."""

import inspect
import re
from pathlib import Path
from typing import Any

import click

import streamplan
from streamplan.cli import main

FOLDER = Path(__file__).resolve().parents[1] / "docs/reference"
MARK = "<!-- Written by write_reference.py. Edit the help texts and docstrings, and run that script. -->"
FLAG = re.compile(r"(?<![\w`-])--[a-z][a-z-]*")


def commands_page() -> str:
    root = click.Context(main, info_name="streamplan")
    commands = {name: main.get_command(root, name) for name in main.list_commands(root)}
    rows = [f"| [`{name}`](#{name}) | {_prose(command.short_help)} |" for name, command in commands.items()]
    parts = [
        f"# Commands\n\n{MARK}",
        "[The command line](command-line.md) says what a GRAPH may be, and has the exit statuses.",
        "\n".join(["| command | does |", "| --- | --- |", *rows]),
    ]
    described: dict[tuple[str, str], str] = {}
    for name, command in commands.items():
        parts += _command(click.Context(command, root, name), described)
    return "\n\n".join(parts) + "\n"


def _command(context: click.Context, described: dict[tuple[str, str], str]) -> list[str]:
    """The section of one command. An option that an earlier one has `described` is only named."""
    command, name = context.command, str(context.info_name)
    rows, shared = [], {}
    for option in command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            if (first := described.setdefault(record, name)) == name:
                flags, meaning = (cell.replace("|", r"\|") for cell in record)
                rows.append(f"| `{flags}` | {_prose(meaning)} |")
            else:
                shared.setdefault(first, []).append(f"`{option.opts[-1]}`")
    return [
        f"## {name}",
        f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`",
        *map(_prose, inspect.cleandoc(command.help or "").split("\n\n")[1:]),
        *["\n".join(["| option | meaning |", "| --- | --- |", *rows])] * bool(rows),
        *(f"As for [`{first}`](#{first}): {', '.join(flags)}." for first, flags in shared.items()),
    ]


def _prose(text: str | None) -> str:
    """Put a help text on one line, with its flags as code."""
    pieces = " ".join((text or "").replace("\b", "").split()).split("`")
    return "`".join(piece if at % 2 else FLAG.sub(r"`\g<0>`", piece) for at, piece in enumerate(pieces))


def api_page() -> str:
    items = {name: getattr(streamplan, name) for name in sorted(streamplan.__all__)}
    classes = {name: item for name, item in items.items() if inspect.isclass(item)}
    parts = [
        f"# Python API\n\n{MARK}",
        "An argument with `=` is optional, and means what the command's flag does. [From Python](python.md) has the\n"
        "options, the results' fields and examples.",
        "## Functions",
    ]
    for name, item in items.items():
        if name not in classes:
            paragraphs = (inspect.getdoc(item) or "").split("\n\n")
            parts += [f"### {name}", f"`{name}({_arguments(item)})`", *map(_prose, paragraphs)]
    rows = [f"| `{name}` | {(inspect.getdoc(item) or '').splitlines()[0]} |" for name, item in classes.items()]
    return "\n\n".join([*parts, "## Classes", "\n".join(["| class | is |", "| --- | --- |", *rows])]) + "\n"


def _arguments(function: Any) -> str:
    return ", ".join(
        f"**{one.name}" if one.kind is one.VAR_KEYWORD else one.name + "=" * (one.default is not one.empty)
        for one in inspect.signature(function).parameters.values()
        if not one.name.startswith("_")
    )


PAGES = {"commands.md": commands_page, "api.md": api_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (FOLDER / file_name).write_text(page(), encoding="utf-8")
        print(FOLDER / file_name)
