"""Completes words in a shell. click finds commands, flags and choices; this adds our names, and files if none fits."""

from collections.abc import Callable, Iterable
from typing import Any

import click
from click import shell_completion
from click.shell_completion import CompletionItem

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _among(names: Callable[[], Iterable[str]]) -> Completer:
    return lambda _context, _parameter, begun: [name for name in names() if name.startswith(begun)]


@_among
def methods() -> Iterable[str]:
    from streamplan.driver.methods import summaries

    return summaries()


def method_lists(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    earlier, comma, last = begun.rpartition(",")
    return [earlier + comma + name for name in methods(context, parameter, last) if name not in earlier.split(",")]


@_among
def presets() -> Iterable[str]:
    from streamplan.catalog.presets import ALIASES, preset_names

    return [*preset_names(), *ALIASES]


@_among
def zoo_models() -> Iterable[str]:
    from streamplan.catalog.zoo import zoo_names

    return zoo_names()


def one_of(names: Iterable[str]) -> Completer:
    return _among(lambda: names)


class _Completion(shell_completion.ShellComplete):
    """Adds `--flag=VALUE`, `zoo:NAME` and files to what click completes."""

    def get_completions(self, args: list[str], incomplete: str) -> list[Any]:
        flag, equals, value = incomplete.partition("=") if incomplete.startswith("--") else ("", "", "")
        if equals:
            found = _Completion.get_completions(self, [*args, flag], value)
            return [CompletionItem(f"{flag}={one.value}") if one.type == "plain" else one for one in found]
        if args and incomplete.startswith("zoo:"):
            from streamplan.catalog.zoo import zoo_names

            names = [f"zoo:{name}" for name in (*zoo_names(), *["all"] * (args[0] == "batch"))]
            return [CompletionItem(name) for name in names if name.startswith(incomplete)]
        found = super().get_completions(args, incomplete)
        return found if found or not args or incomplete.startswith("-") else [CompletionItem(incomplete, type="file")]


class _Bash(_Completion, shell_completion.BashComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[Any]:
        """Allow for Bash making words of ":" and "=", and replacing only what follows them."""
        if incomplete in (":", "="):
            args, incomplete = [*args, incomplete], ""
        if args[-2:] == ["zoo", ":"]:
            found = super().get_completions(args[:-2], f"zoo:{incomplete}")
            return [CompletionItem(one.value.removeprefix("zoo:")) for one in found]
        return super().get_completions([word for word in args if word != "="], incomplete)


class _Zsh(_Completion, shell_completion.ZshComplete):
    pass


class _Fish(_Completion, shell_completion.FishComplete):
    # A list of methods has commas of its own.
    source_template = shell_completion.FishComplete.source_template.replace('split ","', 'split -m 1 ","')


SHELLS: dict[str, type[shell_completion.ShellComplete]] = {"bash": _Bash, "zsh": _Zsh, "fish": _Fish}


def register() -> None:
    for shell in SHELLS.values():
        shell_completion.add_completion_class(shell)
