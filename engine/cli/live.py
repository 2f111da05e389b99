"""`streamplan run` and `streamplan tune` with `--stages`, for live feeds."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click

import streamplan
from streamplan.cli import console
from streamplan.cli.options import Reading

MAX_WARNINGS = 5
"""Of each kind of fault."""
_SHARED = ("model", "stages", "dims", "hardware", "as_json")


def run(feeds: str, stages: str, reading: Reading, as_json: bool, options: Mapping[str, Any]) -> None:
    from streamplan.api.report import draw_lead, file_name, require_page
    from streamplan.pipelines.live.page import lead_of
    from streamplan.system.outputs import Outputs

    chosen = _only(options, "seconds", "seed", "trace", "report")
    require_page(page := chosen.pop("report"))
    outputs = Outputs([feeds, stages, *filter(None, [reading.hardware])])
    outputs.name(options["trace"], page)
    warned: dict[str, set[str]] = {}

    def warn_of_faults(so_far: streamplan.LiveRun) -> None:
        for fault in so_far.faults:
            if fault.message not in (said := warned.setdefault(fault.kind, set())) and len(said) < MAX_WARNINGS:
                said.add(fault.message)
                console.note(f"warning: at {fault.at_ns / 1e9:.1f} s, {fault.message}")

    with console.live_table() as show:

        def progress(so_far: streamplan.LiveRun) -> None:
            warn_of_faults(so_far)
            show(so_far.table())

        result = streamplan.run_feeds(
            feeds, stages, dims=reading.dims, hardware=reading.hardware, progress=progress, **chosen
        )
    warn_of_faults(result)
    _print(result, as_json, options["trace"])
    if page:
        outputs.write({page: draw_lead(lead_of(file_name(feeds, ""), result))})
        console.note(f"Wrote {page}.")
    if result.interrupted:
        raise KeyboardInterrupt


def tune(
    feeds: str, stages: str, output: str | None, reading: Reading, as_json: bool, options: Mapping[str, Any]
) -> None:
    chosen = _only({**options, "output": output}, "output", "rounds", "time_limit_s", "work_limit", "seed")
    with console.progress_bar() as show:
        tuning = streamplan.tune_feeds(
            feeds, stages, dims=reading.dims, hardware=reading.hardware, progress=show, **chosen
        )
    _print(tuning, as_json, output)
    if not output:
        console.note("Add -o FILE to keep these times, and give that file to `streamplan run`.")


def refuse_feeds(model: str) -> None:
    """Say what is missing if a feeds file is given in place of a model."""
    from streamplan.pipelines.live.planning import read_document

    if model.endswith(".json") and os.path.isfile(model):
        with suppress(streamplan.InputError):
            read_document(model)
            raise click.UsageError(f"{model} has video feeds; give their functions with --stages FILE.py.")


def _only(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Return these options, and refuse any other that was given."""
    context = click.get_current_context()
    for parameter in context.command.params:
        is_given = context.get_parameter_source(parameter.name or "") is click.core.ParameterSource.COMMANDLINE
        if is_given and parameter.name not in (*_SHARED, *names) and context.params[parameter.name or ""] is not None:
            shown = parameter.opts[-1] if isinstance(parameter, click.Option) else "a PLAN"
            raise click.UsageError(f"{shown} is for a model, and cannot apply with --stages.")
    return {name: options[name] for name in names}


def _print(result: "streamplan.LiveRun | streamplan.FeedsTuning", as_json: bool, written: str | None) -> None:
    if as_json:
        console.print_json(result.to_json())
    else:
        console.print_sections(result.sections())
    if written:
        console.note(f"Wrote {written}.")
