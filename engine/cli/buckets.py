"""`streamplan buckets`."""

import os
import re
from typing import Any, cast

import click

from streamplan.cli.help_groups import GroupedHelpCommand
from streamplan.cli.options import Reading, graph_options, json_option, request_options

_SHARED_OPTIONS = {
    *("target", "streams", "capacity", "order", "core_limits", "reserve_bytes", "ignore_activations"),
    *("time_limit_s", "work_limit", "workers", "seed", "robust", "noise"),
}
"""The options of `solve` that apply to a shared plan."""


def _shared_options(command: Any) -> Any:
    """Add those of `request_options` that apply."""
    offered = click.command()(request_options(lambda: None)).params
    command.params += [option for option in offered if option.name in _SHARED_OPTIONS]
    return command


def _parse_weights(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part.strip().removesuffix("%")) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers, such as 8,1,1.") from None


@_shared_options
@click.command(cls=GroupedHelpCommand)
@click.argument("sources", metavar="GRAPH...", nargs=-1, required=True)
@click.option(
    "--bucket",
    "variants",
    metavar="DIM=N,...,PROFILE",
    multiple=True,
    help="One bucket of GRAPH: its dimensions, its profile, or both. Repeat it for each.",
)
@click.option("--weights", metavar="N,...", callback=_parse_weights, help="How often each runs.  [default: equally]")
@click.option("-o", "--output", metavar="PLAN", help="Write the shared plan here.")
@graph_options
@json_option
def buckets(
    sources: tuple[str, ...],
    variants: tuple[str, ...],
    weights: list[float] | None,
    output: str | None,
    reading: Reading,
    as_json: bool,
    **options: Any,
) -> None:
    """Find one plan for several shapes or profiles of a graph, and say if a plan for each would pay.

    Give one GRAPH with a --bucket for each, or several that have the same ops and edges.
    """
    import streamplan
    from streamplan.api.buckets import request_for, shares_of
    from streamplan.api.options import Options
    from streamplan.api.save import save_pair
    from streamplan.cli import console, inputs
    from streamplan.loading.pass_sources import require_source_for
    from streamplan.reporting import buckets as reporting

    if variants and len(sources) > 1:
        raise click.UsageError("--bucket names the buckets of one GRAPH; give one GRAPH, or leave it out.")
    names = variants or sources
    if twice := next((name for at, name in enumerate(names) if name in names[:at]), None):
        raise click.UsageError(f"The bucket {twice!r} is given twice; give it once, with more weight.")
    request = request_for(len(names), cast(Options, options))
    shares_of(weights, len(names))
    given = [(sources[0], _with_bucket(reading, text)) for text in variants] or [(one, reading) for one in sources]
    for source in sources:
        require_source_for(request.target, source)
    outputs = inputs.declare_outputs([output], reading, *sources, *(own.profile for _, own in given))
    graphs = {name: inputs.read_graph(*bucket)[0] for name, bucket in zip(names, given, strict=True)}
    inputs.announce_compiling()
    with console.progress_bar() as show:
        shared = streamplan.solve_buckets(
            graphs, weights=weights, progress=lambda done, what: show(done, f"planning {what}"), **options
        )
    save_pair(outputs, graphs[names[0]], None, shared.plan, output)
    if as_json:
        console.print_json(reporting.to_json(shared))
    else:
        console.print_sections(reporting.sections(shared))
    console.note(f"Wrote {output}." if output else "Add -o plan.json to keep the plan.")
    if shared.interrupted:
        raise KeyboardInterrupt


def _with_bucket(reading: Reading, text: str) -> Reading:
    """Add a bucket's dimensions to those of `--dim`. Its profiles replace those of `--profile`."""
    dims, profiles = dict(reading.dims), []
    for part in [text] if os.path.exists(text) else map(str.strip, text.split(",")):
        if part and (os.path.exists(part) or ("=" not in part and not part.isdigit())):
            profiles.append(part)
        elif match := re.fullmatch(r"(.+?)\s*=\s*([0-9]{1,18})", part):
            dims[match[1]] = int(match[2])
        else:
            raise click.UsageError(f"--bucket {text!r} has {part!r}; give each bucket like seq=128,batch=4 or a path.")
    return reading._replace(dims=dims, profile=tuple(profiles) or reading.profile)
