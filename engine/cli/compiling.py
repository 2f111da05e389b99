"""Tells the user that a first run is compiling the planners, and is not stuck."""

from pathlib import Path

import click
from numba.core import event

from streamplan.cli.console import note

_COMPILING = "Compiling the planners, which can take a minute on top of any time limit."


class CompileListener(event.Listener):  # type: ignore[misc]
    has_spoken = False

    def on_start(self, _event: object) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            _speak()

    def on_end(self, _event: object) -> None:
        """numba's listeners must have both."""


def announce() -> None:
    """Print the note when numba starts to compile, which it does only if its cache has missed."""
    click.get_current_context().with_resource(event.install_listener("numba:compile", CompileListener()))


def announce_for_workers() -> None:
    """Print the note if numba's cache is empty. Other processes will compile, so no event comes here."""
    from streamplan.heuristics.compiled import cache_folder

    if (folder := cache_folder()) is None or not any(Path(folder).rglob("*.nbi")):
        _speak()


def _speak() -> None:
    from streamplan.heuristics.compiled import cache_folder

    later = "Later runs reuse them." if cache_folder() else "To keep them, set NUMBA_CACHE_DIR to a writable folder."
    note(f"{_COMPILING} {later}")
