"""The `streamplan` command: its sub-commands, and how errors become one line and an exit status."""

import importlib
import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import click

from streamplan.cli.process import CommandProcess, leave_now_if_busy
from streamplan.models.errors import InputError, StreamplanError, StreamplanWarning, quote, suggestion

DEBUG = "STREAMPLAN_DEBUG"
"""If this variable is set, tracebacks are shown, and `solve` stays one process."""

# Each is the function of that name in the module of that name. `--help` lists them in this order.
COMMANDS = (
    *("solve", "compare", "batch", "check", "explain", "report", "export", "run", "tune", "pipeline", "rebalance"),
    *("layouts", "buckets", "convert", "model", "inspect", "calibrate", "replay", "hardware", "methods", "zoo"),
    "completion",
)


class _Commands(click.Group):
    """Imports each sub-command when it is needed, and turns whatever it raises into a line and an exit status."""

    _process: CommandProcess | None = None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"streamplan.cli.{cmd_name}"), cmd_name)
        command.short_help = command.get_short_help_str(limit=200)  # The list wraps it, and does not cut it off.
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[str | None, Any, list[str]]:
        """Suggest a close name for a mistyped command. click looks only among those that are loaded."""
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            advice = suggestion(args[0], COMMANDS, "")
            raise click.UsageError(f"No such command {quote(args[0])}{f'; {advice}' if advice else '.'}", ctx)
        return super().resolve_command(ctx, args)

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        call = partial(super().main, args, *more, **options)
        is_main = threading.current_thread() is threading.main_thread()
        if args is not None or more or not options.get("standalone_mode", True) or not is_main:
            return call()  # Another program is calling, and the process is its own.
        self._process = process = CommandProcess()
        try:
            status = (_supervised if sys.argv[1:2] == ["solve"] else _exit_status)(call, process)
        except KeyboardInterrupt:
            status = _fail("interrupted", 130)
        leave_now_if_busy(status)
        sys.exit(status)

    def make_context(self, *given: Any, **options: Any) -> click.Context:
        try:
            return super().make_context(*given, **options)
        except KeyboardInterrupt:  # `--help` imports every command.
            raise click.exceptions.Exit(_fail("interrupted", 130)) from None

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", StreamplanWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except click.UsageError as error:
                command = (error.ctx or ctx).command_path
                message, status = f"error: {error.format_message()} See `{command} --help`.", 2
            except (click.exceptions.Exit, click.Abort, click.ClickException):
                raise
            except KeyboardInterrupt:
                message, status = "interrupted", 130
            except Exception as error:
                if os.environ.get(DEBUG) and not isinstance(error, StreamplanError):
                    raise
                message, status = self._message_and_status(error)
        raise click.exceptions.Exit(_fail(message, status))

    def _message_and_status(self, error: Exception) -> tuple[str, int]:
        if self._process and self._process.interrupted_at and not isinstance(error.__context__, (OSError, InputError)):
            return "interrupted", 130  # Ctrl-C within a library can come out as any error of its own.
        if isinstance(error, StreamplanError):
            return f"error: {error}", 2 if isinstance(error, InputError) else 1
        if isinstance(error, MemoryError):
            return "error: out of memory; give the command more, or plan a part of the model", 2
        if isinstance(error, OSError) and error.strerror:
            place = f"{error.filename}: " if error.filename else ""
            return f"error: {place}{error.strerror.lower()}; set {DEBUG}=1 to see where", 2
        cause = f"{type(error).__name__}: {str(error)[:300]}".rstrip(": ")
        return f"error: unexpected {cause}; this is a bug in streamplan, and {DEBUG}=1 shows its traceback", 1


def _exit_status(call: Callable[[], object], process: CommandProcess) -> int:
    status = 0
    try:
        call()
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
    except KeyboardInterrupt:
        status = _fail("interrupted", 130)
    if cause := process.lost_output():
        return _fail(f"error: cannot write to stdout ({cause}); send it elsewhere", status or 2)
    return status


def _supervised(call: Callable[..., object], process: CommandProcess) -> int:
    """Run `solve` in a forked child. If a solver crashes that, run it again here to hand over the last checkpoint."""
    from streamplan.driver.execution.recovery import Recovery
    from streamplan.system import supervisor

    def run(send: Callable[[bytes], None] | None = None, left: bytes | None = None, cause: str = "") -> int:
        return _exit_status(partial(call, obj=Recovery(send, left, cause)), process)

    end = supervisor.run_forked(run) if supervisor.can_fork() and not os.environ.get(DEBUG) else None
    if not isinstance(end, supervisor.Crash):
        return _exit_status(call, process) if end is None else end
    if not end.checkpoint:
        return _fail(f"error: the command died ({end.cause}); check that it has enough memory, and run it again", 1)
    _fail(f"The solve died ({end.cause}); reading the graph again to hand over its best plan.", 0)
    return run(left=end.checkpoint, cause=end.cause)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    if os.environ.get(DEBUG) and (cause := getattr(message, "__cause__", None)):
        import traceback

        traceback.print_exception(cause)
    click.echo(f"warning: {message}", err=True)


def _fail(message: str, status: int) -> int:
    with suppress(KeyboardInterrupt):
        click.echo(" ".join(message.splitlines()), err=True)
    return status


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamplan", prog_name="streamplan")
def main() -> None:
    """Plan streams, events and core limits for a static neural-network graph.

    \b
    Start with:
      streamplan solve model.onnx --profile profile.json -o plan.json

    Exit status: 0 done, 1 invalid plan or no plan, 2 bad input, 130 interrupted.
    """
