"""`streamplan compare`."""

from typing import Any

import click

from streamplan.cli.help_groups import GroupedHelpCommand
from streamplan.cli.options import Reading, graph_options, json_option, methods_option, request_options


@click.command(cls=GroupedHelpCommand)
@click.argument("source", metavar="GRAPH")
@click.argument("plans", metavar="[PLAN]...", nargs=-1)
@click.option("--plan", "more_plans", metavar="PLAN", multiple=True, help="One more plan file of your own.")
@click.option("-o", "--output", metavar="FILE", help="Also write the rows: as JSON if it ends in .json, else as CSV.")
@click.option("--report", "report_path", metavar="FILE", help="Draw all plans on one axis: .html, .svg or .png.")
@graph_options
@methods_option("See `streamplan methods`.  [default: all]")
@request_options
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
def compare(
    source: str,
    plans: tuple[str, ...],
    more_plans: tuple[str, ...],
    output: str | None,
    report_path: str | None,
    reading: Reading,
    methods: list[str] | None,
    as_csv: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run compilers' heuristics and our methods on GRAPH, one row each.

    Each PLAN file of your own is one more row. Every method gets the time or work limit to itself.
    """
    import streamplan
    from streamplan.api.report import report_format
    from streamplan.cli import console, inputs
    from streamplan.driver.comparison import COMPILERS_ROW
    from streamplan.formats.json_text import dump_json
    from streamplan.formats.tables import dump_csv
    from streamplan.loading.pass_sources import require_source_for
    from streamplan.loading.plans import compilers_plan
    from streamplan.reporting.comparison import COLUMNS, records, sections, summary, to_json
    from streamplan.reporting.result import progress_line
    from streamplan.reporting.sections import untitled

    if as_csv and as_json:
        raise click.UsageError("--csv and --json both print to stdout; give one, and write the other with -o.")
    if report_path:
        report_format(report_path)
    require_source_for(options["target"], source)
    given = {path: streamplan.load_plan(path) for path in plans + more_plans}
    outputs = inputs.declare_outputs([output, report_path], reading, source, *given, *given.values())
    graph, _ = inputs.read_graph(source, reading, *given.values())
    options = inputs.request_arguments(options, *given.values())
    if compilers := compilers_plan(source):
        given.setdefault(COMPILERS_ROW, compilers)
    inputs.announce_compiling()
    with console.progress_bar() as show:
        comparison = streamplan.compare(
            graph,
            graph.hardware,
            methods=methods,
            plans=given,
            progress=lambda now: show(now.done, progress_line(now)),
            **options,
        )
    rows = dump_csv(COLUMNS, records(comparison))
    if output:
        is_json = output.lower().endswith((".json", ".json.gz"))
        outputs.write({output: dump_json(to_json(comparison)) if is_json else rows.encode()})
    if as_json:
        console.print_json(to_json(comparison))
    elif as_csv:
        click.echo(rows.encode(), nl=False)
        console.print_sections([untitled(*summary(comparison))], err=True)
    else:
        console.print_sections(sections(comparison))
    if output:
        console.note(f"Wrote {output}.")
    if report_path:
        streamplan.report(graph, comparison, report_path)
        console.note(f"Wrote {report_path}.")
    if comparison.interrupted:
        raise KeyboardInterrupt
