"""`streamplan report`."""

import click

from streamplan.cli.options import Reading, graph_options, json_option


@click.command()
@click.argument("source", metavar="GRAPH")
@click.argument("plan_path", metavar="PLAN")
@click.option("-o", "--output", metavar="FILE", required=True, help="A .html page, or a .svg or .png picture.")
@graph_options
@click.option("--measured", metavar="PROFILE", help="A profile of the applied plan, to lay beside the prediction.")
@click.option("--resolve/--no-resolve", default=True, help="Solve again for the what-ifs.  [default: on]")
@json_option
def report(
    source: str, plan_path: str, output: str, reading: Reading, measured: str | None, resolve: bool, as_json: bool
) -> None:
    """Draw PLAN as a page that works offline, or as a picture.

    The page has the verdict, a timeline to zoom and search, the graph, the sweep, memory and the explanation.
    """
    import streamplan
    from streamplan.api.report import report_format, write_report
    from streamplan.cli import console, inputs
    from streamplan.costs.describe import describe_durations
    from streamplan.formats.result_json import verdict_to_json

    report_format(output, measured)
    plan = streamplan.load_plan(plan_path)
    inputs.declare_outputs([output], reading, source, plan_path, plan, measured)
    graph, _ = inputs.read_graph(source, reading, plan)
    if resolve:
        inputs.announce_compiling()
    with console.progress_bar() as show:
        show(0, f"drawing {output}")
        verdict = write_report(graph, plan, output, graph.hardware, measured, resolve, files=(source, plan_path))
    assert verdict is not None
    if as_json:
        console.print_json(verdict_to_json(verdict) | {"durations": describe_durations(graph), "report": output})
    console.note(f"Wrote {output}.")
