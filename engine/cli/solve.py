"""`streamplan solve`."""

import gc
import os
import shlex
import shutil
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from streamplan.cli import shells
from streamplan.cli.options import Reading, graph_options, json_option, request_options
from streamplan.cli.sections import Sectioned

if TYPE_CHECKING:
    from streamplan.models.graph import Graph
    from streamplan.models.plan import Plan


@click.command(cls=Sectioned)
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
    from streamplan.api import report as showing
    from streamplan.api import save as saving
    from streamplan.api.check import warn_if_for_another_graph
    from streamplan.cli import console, inputs
    from streamplan.driver.methods import TENSOR_PARALLEL, require_known
    from streamplan.formats.result_json import result_to_json
    from streamplan.loading.recall import record_reading
    from streamplan.reporting import devices, fusion, text
    from streamplan.system.collector import collector_paused

    request = streamplan.Request(**options)
    require_known(request.method)
    if report_path:
        showing.report_kind(report_path)
    kept = None if keep_streams is None else streamplan.load_plan(keep_streams)
    outputs = inputs.declare_outputs([output, graph_output, report_path], reading, source, keep_streams, kept)
    if not graph_output and (request.may_derive or request.method == TENSOR_PARALLEL):
        saving.claim_companion(outputs, output)
    plans = [] if kept is None else [kept]
    with collector_paused():
        graph, read = inputs.read_graph(source, reading, *plans)
        gc.freeze()  # The graph lives as long as the command, so no collection need look at it.
    if kept is not None and not any(reading):  # With options of their own, users expect other durations.
        warn_if_for_another_graph(graph, kept)
    options = inputs.request_arguments(options, *plans)
    inputs.announce_compiling()
    try:
        with console.progress_bar() as show:
            plan = streamplan.solve(
                graph,
                graph.hardware,
                keep_streams=kept,
                progress=lambda now: show(now.done, text.progress(now)),
                **options,
            )
    except streamplan.Interrupted as interruption:
        plan = interruption.plan
    except streamplan.NoPlanError as error:
        if as_json:
            console.print_json(result_to_json(error.result))
        raise
    result = plan.result
    assert result is not None
    if plan.graph is None:  # A derived graph is a file of its own, which needs no options.
        plan = replace(plan, read_with=record_reading(source, read))
    elif not graph_output:
        graph_output = saving.claim_companion(outputs, output)
    saving.save_pair(outputs, plan.graph or graph, graph_output, plan, output)
    if graph_output and plan.graph is not None:
        change = "fused ops" if result.fusion and result.fusion.merged else "split or compressed tensors"
        console.note(f"Wrote {graph_output}: the plan is for this graph, which has {change}.")
    elif graph_output:
        console.note(f"Wrote {graph_output}.")
    elif output and plan.graph is not None:
        console.note("The plan is for a changed graph; add --graph-output FILE to keep that.")
    if as_json:
        console.print_json(result_to_json(result))
    else:
        over_devices = result.devices_worth_having is not None
        tables = (
            [devices.sweep_table(result), devices.usage_table(result.usage)]
            if over_devices
            else [text.sweep_table(result)]
        )
        for table in (*tables, *fusion.tables(result)):
            console.print_table(*table)
            console.say("")
        if sys.stdout.isatty() if timeline is None else timeline:
            _print_timeline(plan.graph or graph, plan)
        for line in (
            *(devices.findings(result) if over_devices else ()),
            *fusion.left_out(result),
            *text.notes(result),
            text.verdict(result),
        ):
            console.say(line)
    if options["method"] != "auto" and kept is None and result.streams == 1 and result.status != "optimal":
        console.note(f"That is by --method {options['method']} alone; leave it out to search further.")
    console.note(f"Wrote {output}." if output else "Add -o plan.json to keep the plan.")
    if output and not as_json and os.path.isfile(output):  # noqa: PTH113
        pair = shlex.join([graph_output if graph_output and plan.graph is not None else source, output])
        console.note(f"Next: `streamplan explain {pair}`; report, export and check take the same two.")
    if report_path:
        with console.progress_bar() as show:
            show(0, f"drawing {report_path}")
            showing.report(graph, plan, report_path, resolve=False)  # The time limit is spent.
        console.note(f"Wrote {report_path}.")
    if result.interrupted:
        raise KeyboardInterrupt


def _print_timeline(graph: "Graph", plan: "Plan") -> None:
    from streamplan.analysis.playback import Playback
    from streamplan.cli import console
    from streamplan.reporting.terminal import timeline_lines

    assert plan.hardware is not None
    width = shutil.get_terminal_size().columns
    for line in (*timeline_lines(Playback(graph, plan.hardware, plan), width, sys.stdout.encoding), ""):
        console.say(line)
