"""`streamplan pipeline`."""

from typing import Any

import click

from streamplan.cli.options import Reading, graph_options, json_option


@click.command()
@click.argument("source", metavar="PIPELINE|GRAPH")
@click.argument("plan_path", metavar="[PLAN]", required=False)
@click.option("-o", "--output", metavar="PLAN", help="Write the unrolled plan here, and its graph as PLAN.graph.json.")
@click.option("--report", metavar="FILE", help="Draw the unrolled plan: .html, .svg or .png.")
@click.option("--micro-batches", metavar="COUNTS", help="With GRAPH and PLAN: how many to try.  [default: 1,2,4,8,16]")
@graph_options
@click.option("--time-limit", "time_limit_s", type=float, metavar="SECONDS", help="For all of it.  [default: 10]")
@click.option("--work-limit", type=int, metavar="N", help="Count work, not time, so that results repeat.")
@click.option("--seed", default=0, show_default=True, metavar="N", help="Seeds the search and any jitter.")
@json_option
def pipeline(
    source: str,
    plan_path: str | None,
    output: str | None,
    report: str | None,
    micro_batches: str | None,
    reading: Reading,
    as_json: bool,
    **limits: Any,
) -> None:
    """Plan repeated work: stages, a tiled kernel, experts, or video feeds.

    --dim overrides a size in the PIPELINE file, such as iterations=1000. With a GRAPH and its PLAN, micro-batches go
    through that plan, and --dim is for the graph. Exits with 1 if a deadline cannot be met.
    """
    import streamplan
    from streamplan.api.report import report_format
    from streamplan.api.save import claim_companion, save_pair
    from streamplan.cli import console, inputs

    if report:
        report_format(report)
    given = None if plan_path is None else streamplan.load_plan(plan_path)
    outputs = inputs.declare_outputs([output, report], reading, source, plan_path, given)
    graph_output = claim_companion(outputs, output)
    answer: streamplan.PipelineAnswer
    if given is None:
        _refuse_graph_options(micro_batches, reading)
        with console.progress_bar() as show:
            answer = streamplan.pipeline(source, reading.hardware, dims=reading.dims, progress=show, **limits)
    else:
        if limits.pop("seed"):
            raise click.UsageError("nothing about micro-batches is random; leave out --seed.")
        graph, _ = inputs.read_graph(source, reading, given)
        with console.progress_bar() as show:
            answer = streamplan.micro_batches(
                graph, given, graph.hardware, counts=micro_batches, progress=show, **limits
            )
    if as_json:
        console.print_json(answer.to_json())
    else:
        console.print_sections(answer.sections())
    if output or report:
        graph, plan = answer.unrolled()
        if output:
            save_pair(outputs, graph, graph_output, plan, output)
            console.note(f"Wrote {output}, for the {len(graph.ops):,} unrolled ops of {graph_output or source}.")
        if report:
            streamplan.report(graph, plan, report, resolve=False)
            console.note(f"Wrote {report}.")
    if answer.failure:
        raise streamplan.StreamplanError(answer.failure)


def _refuse_graph_options(micro_batches: str | None, reading: Reading) -> None:
    if micro_batches is not None or reading.profile or reading.force or reading.estimate_modes:
        raise click.UsageError("--micro-batches, --profile, --force and --estimate-modes need a GRAPH and its PLAN.")
    if reading.precision or reading.fusions:
        raise click.UsageError("--precision and --fusions need a GRAPH and its PLAN.")
    if reading.duration_from is not None:
        raise click.UsageError("--duration-from needs a GRAPH and its PLAN.")
