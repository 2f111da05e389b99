"""Prints for every command. Results go to stdout; progress, notes and warnings go to stderr."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click
import rich.table
from rich import box, progress
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streamplan.formats.json_text import dump_json
from streamplan.reporting.sections import Section, Table

if TYPE_CHECKING:
    from streamplan.models.graph import Graph
    from streamplan.models.hardware import Hardware
    from streamplan.models.plan import Plan


def say(text: str, *, err: bool = False) -> None:
    """Print a line. What the terminal cannot show, or would obey, is escaped."""
    click.echo(_printable(text, sys.stderr if err else sys.stdout), err=err)


def note(text: str) -> None:
    say(text, err=True)


def print_json(document: Any) -> None:
    click.echo(dump_json(document), nl=False)


def print_sections(sections: Iterable[Section], *, err: bool = False) -> None:
    """Print a command's result. An empty line goes between two sections, and on each side of a table."""
    for number, (title, parts) in enumerate(section for section in sections if section.title or section.parts):
        if number:
            say("", err=err)
        if title:
            say(f"== {title} ==", err=err)
        for at, part in enumerate(parts):
            if at and not (isinstance(part, str) and isinstance(parts[at - 1], str)):
                say("", err=err)
            if isinstance(part, str):
                say(part, err=err)
            else:
                _print_table(part, err)


def timeline(
    graph: "Graph", hardware: "Hardware | None", plan: "Plan", *, err: bool = False, default_width: int = 100
) -> list[str]:
    """Draw a valid plan's simulated run in lines that suit the terminal's width and encoding."""
    from streamplan.analysis.playback import Playback
    from streamplan.reporting.terminal import timeline_lines

    assert hardware is not None
    width = shutil.get_terminal_size((default_width, 24)).columns
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None)
    return timeline_lines(Playback(graph, hardware, plan), width, encoding)


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Show progress through the yielded function of (share done, text).

    The bar shows only on a terminal, and leaves nothing behind.
    """
    if not sys.stderr.isatty():  # Even a disabled bar prints an empty line in older versions of rich.
        yield lambda _done, _text: None
        return
    columns = (
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, text: bar.update(task, completed=min(done, 0.999), description=_printable(text, sys.stderr))


@contextmanager
def live_table() -> Iterator[Callable[[Table], None]]:
    """Show a table that the yielded function replaces. It shows only on a terminal, and leaves nothing behind."""
    if not sys.stderr.isatty():
        yield lambda _table: None
        return
    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:
        yield lambda table: live.update(Group(Text(table.caption), _grid(table, sys.stderr)), refresh=True)


def _grid(table: Table, stream: Any) -> rich.table.Table:
    header, *rows = table.rows
    grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        grid.add_column(title, justify="right" if title in table.numeric else "left", overflow="fold")
    for at, row in enumerate(rows):
        grid.add_row(*(Text(_printable(cell, stream)) for cell in row), style="bold" if at == table.marked else None)
    return grid


def _print_table(table: Table, err: bool) -> None:
    stream = sys.stderr if err else sys.stdout
    console = Console(width=None if stream.isatty() else 1000, stderr=err)
    with console.capture() as capture:
        console.print(_grid(table, stream))
    if table.caption:
        say(table.caption, err=err)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()), err=err)


def _printable(text: str, stream: Any) -> str:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return text.encode(encoding, "backslashreplace").decode(encoding)
