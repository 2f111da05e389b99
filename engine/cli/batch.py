"""`streamplan batch`."""

import functools
import sys
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from streamplan.cli.help_groups import GroupedHelpCommand
from streamplan.cli.options import Reading, graph_options, json_option, methods_option, request_options

if TYPE_CHECKING:
    from streamplan.batching.results import BatchProgress


@click.command(cls=GroupedHelpCommand)
@click.argument("sources", metavar="GRAPH|FOLDER|GLOB|MANIFEST...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FOLDER", required=True, help="For the plans and the summaries.")
@graph_options
@methods_option("Each is a job.  [default: auto]")
@request_options
@click.option("-j", "--jobs", type=int, metavar="N", help="Jobs at once; they share the cores.  [default: one a core]")
@click.option(
    "--job-timeout",
    "job_timeout_s",
    type=float,
    metavar="SECONDS",
    help="Stop a job that takes longer.  [default: a minute past its limit]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask cluster.")
@click.option("--report", is_flag=True, help="Draw a page for each plan, linked from FOLDER/index.html.")
@json_option
def batch(
    sources: tuple[str, ...], output: str, reading: Reading, methods: list[str] | None, as_json: bool, **options: Any
) -> None:
    """Solve many graphs into FOLDER: plans/, summary.csv and summary.json.

    Give files, folders, globs, zoo:all or TOML manifests. A job that fails becomes a row with its reason. The same
    command resumes, and solves only what is missing or has changed.
    """
    import streamplan
    from streamplan.batching import text
    from streamplan.batching.results import summary
    from streamplan.cli import compiling, console
    from streamplan.models.errors import listing

    if len(reading.profile) > 1:
        raise click.UsageError("a batch takes one --profile; to get modes from several, convert the model first.")
    options |= reading._asdict() | {"profile": next(iter(reading.profile), None)}
    context = click.get_current_context()
    # A flag overrules a manifest, but its default must not.
    given = {k: v for k, v in options.items() if context.get_parameter_source(k) is not ParameterSource.DEFAULT}
    announce_once = functools.cache(compiling.announce_for_workers)
    with console.progress_bar() as show:

        def tell(now: "BatchProgress") -> None:
            if now.done < now.total and not options["scheduler"]:
                announce_once()
            show(now.done / now.total, f"{now.done} of {now.total} jobs, {now.failed} failed")
            if now.row and not sys.stderr.isatty():
                console.note(f"[{now.done}/{now.total}] {now.row.name}: {now.row.status}")

        result = streamplan.batch(sources, output, method=methods, progress=tell, **given)
    if result.skipped:
        console.note(f"Skipped, as they are not graphs: {listing(result.skipped, most=6)}.")
    if as_json:
        console.print_json(summary(result.rows))
    elif table := text.sections(result):
        console.print_sections(table)
        console.say("")
    console.print_sections([text.troubles(result)], err=True)
    console.say(text.tally(result), err=as_json)
    if options["report"]:
        console.note(f"Wrote {result.folder / 'index.html'}.")
    if result.failed:
        raise click.exceptions.Exit(1)
