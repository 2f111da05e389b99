"""`streamplan solve`."""

import os
import shlex
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from streamplan.cli import shells
from streamplan.cli.help_groups import GroupedHelpCommand
from streamplan.cli.options import Reading, graph_options, json_option, request_options

if TYPE_CHECKING:
    from streamplan.models.graph import Graph
    from streamplan.models.plan import Plan
    from streamplan.system.outputs import Outputs


@click.command(cls=GroupedHelpCommand)
@click.argument("source", metavar="GRAPH")
@click.option("-o", "--output", metavar="PLAN", help="Write the plan here.")
@click.option(
    "--graph-output",
    metavar="FILE",
    help="Write the graph that the plan is for.  [default: PLAN.graph.json, if the solve changed the graph]",
)
@click.option("--report", "report_path", metavar="FILE", help="Draw the plan: a .html page, or a .svg or .png picture.")
@click.option("--timeline/--no-timeline", default=None, help="Print the plan's timeline.  [default: on a terminal]")
@graph_options
@click.option(
    "--method",
    default="auto",
    show_default=True,
    metavar="NAME",
    shell_complete=shells.methods,
    help="See `streamplan methods`.",
)
@click.option("--keep-streams", metavar="PLAN", help="Keep this plan's streams and core limits; choose only events.")
@request_options
@json_option
def solve(
    source: str,
    output: str | None,
    graph_output: str | None,
    report_path: str | None,
    timeline: bool | None,
    reading: Reading,
    keep_streams: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the best number of streams and devices for GRAPH, and a checked plan.

    GRAPH is an ONNX or .pt2 model, a GE dump, a table, a graph file or zoo:NAME. Ctrl-C stops early and writes the
    best plan so far.
    """
    import streamplan
    from streamplan.api.check import warn_if_for_another_graph
    from streamplan.api.save import claim_companion
    from streamplan.cli import console, inputs
    from streamplan.driver.methods import TENSOR_PARALLEL, require_known
    from streamplan.formats.plan_json import layout_to_json
    from streamplan.formats.result_json import result_to_json
    from streamplan.loading.pass_sources import require_source_for
    from streamplan.loading.recall import load_planned, record_reading
    from streamplan.reporting.layouts import layout_lines
    from streamplan.reporting.result import sections
    from streamplan.reporting.sections import untitled
    from streamplan.system.collector import collector_relaxed

    request = streamplan.Request(**options)
    require_known(request.method)
    require_source_for(request.target, source)
    if report_path:
        from streamplan.api.report import report_format, write_report

        report_format(report_path)
    kept = None if keep_streams is None else streamplan.load_plan(keep_streams)
    outputs = inputs.declare_outputs([output, graph_output, report_path], reading, source, keep_streams, kept)
    if not graph_output and (request.may_derive or request.method == TENSOR_PARALLEL):
        claim_companion(outputs, output)
    plans = [] if kept is None else [kept]
    with collector_relaxed():
        graph, read = inputs.read_graph(source, reading, *plans)
    click.get_current_context().with_resource(collector_relaxed(graph.op_count))  # The graph lives until the end.
    if kept is not None and not any(reading):  # With options of their own, users expect other durations.
        warn_if_for_another_graph(graph, kept)

    plan = _best_plan(graph, kept, inputs.request_arguments(options, *plans), as_json)
    result = plan.result
    assert result is not None
    if plan.graph is None:  # A derived graph is a file of its own, which needs no options.
        plan = replace(plan, read_with=record_reading(source, read))
    derived_path = _save(outputs, graph, graph_output, plan, output)

    if as_json:
        console.print_json(result_to_json(result) | ({"layout": layout_to_json(plan.layout)} if plan.layout else {}))
    else:
        wants_timeline = sys.stdout.isatty() if timeline is None else timeline
        drawn = load_planned(graph, plan)[0] if plan.layout and wants_timeline else plan.graph or graph
        lines = console.timeline(drawn, plan.hardware, plan, default_width=80) if wants_timeline else []
        console.print_sections([*sections(result, lines), untitled(*layout_lines(plan.layout))])
    is_by_method = request.method != "auto" and kept is None and not result.ge_option
    if is_by_method and result.streams == 1 and result.status != "optimal":
        console.note(f"That is by --method {request.method} alone; leave it out to search further.")
    console.note(f"Wrote {output}." if output else "Add -o plan.json to keep the plan.")
    if output and not as_json and os.path.isfile(output):
        pair = shlex.join([derived_path or source, output])
        console.note(f"Next: `streamplan explain {pair}`; report, export and check take the same two.")
    if report_path:
        with console.progress_bar() as show:
            show(0, f"drawing {report_path}")
            write_report(graph, plan, report_path, files=(derived_path or source, output))
        console.note(f"Wrote {report_path}.")
    if result.interrupted:
        raise KeyboardInterrupt


def _best_plan(graph: "Graph", kept: "Plan | None", options: dict[str, Any], as_json: bool) -> "Plan":
    """Solve under a progress bar. After Ctrl-C, return the best plan so far."""
    import streamplan
    from streamplan.api.solve import solve_with_recovery
    from streamplan.cli import console, inputs
    from streamplan.driver.execution.recovery import Recovery
    from streamplan.formats.result_json import result_to_json
    from streamplan.reporting.result import progress_line

    inputs.announce_compiling()
    try:
        with console.progress_bar() as show:
            return solve_with_recovery(
                click.get_current_context().find_object(Recovery),
                graph,
                graph.hardware,
                keep_streams=kept,
                progress=lambda now: show(now.done, progress_line(now)),
                **options,
            )
    except streamplan.Interrupted as interruption:
        return interruption.plan
    except streamplan.NoPlanError as error:
        if as_json:
            console.print_json(result_to_json(error.result))
        raise


def _save(outputs: "Outputs", graph: "Graph", graph_path: str | None, plan: "Plan", path: str | None) -> str | None:
    """Write the plan and its graph where asked. Return the graph's path if the solve changed the graph."""
    from streamplan.api.save import claim_companion, save_pair
    from streamplan.cli import console

    if plan.graph is None:
        save_pair(outputs, graph, graph_path, plan, path)
        if graph_path:
            console.note(f"Wrote {graph_path}.")
        return None
    graph_path = graph_path or claim_companion(outputs, path)
    save_pair(outputs, plan.graph, graph_path, plan, path)
    if graph_path:
        fusion = plan.result and plan.result.fusion
        change = "fused ops" if fusion and fusion.merged else "split or compressed tensors"
        console.note(f"Wrote {graph_path}: the plan is for this graph, which has {change}.")
    elif path:
        console.note("The plan is for a changed graph; add --graph-output FILE to keep that.")
    return graph_path
