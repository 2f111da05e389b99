"""`streamplan check`."""

import shutil
import sys
from typing import Any

import click

from streamplan.cli.options import CAPACITIES, OBJECTIVES, ORDERS, Reading, graph_options, json_option


@click.command()
@click.argument("source", metavar="GRAPH")
@click.argument("plan_path", metavar="PLAN")
@graph_options
@click.option("--capacity", type=CAPACITIES, help="The promise to hold it to.  [default: the plan's own, else queue]")
@click.option("--order", type=ORDERS, help="With fixed, streams must keep the graph order.  [default: the plan's own]")
@click.option("--objective", type=OBJECTIVES, help="With throughput, give the period too.  [default: the plan's own]")
@click.option("--timeline", is_flag=True, help="Draw the simulated timeline; with --json, on stderr.")
@json_option
def check(
    source: str,
    plan_path: str,
    reading: Reading,
    as_json: bool,
    timeline: bool = False,
    **promises: Any,
) -> None:
    """Check PLAN against GRAPH, and simulate it.

    Exits with 1 if the plan is not valid, and names the culprit.
    """
    from streamplan.api import check as checking
    from streamplan.cli import console, inputs
    from streamplan.costs.describe import describe_durations
    from streamplan.formats.result_json import verdict_to_json
    from streamplan.loading.sources import load_plan
    from streamplan.reporting import devices, text

    plan = load_plan(plan_path)
    graph, _ = inputs.read_graph(source, reading, plan)
    verdict = checking.check(graph, plan, graph.hardware, **promises)
    if timeline and verdict:
        from streamplan.analysis.playback import Playback
        from streamplan.reporting.terminal import timeline_lines

        assert graph.hardware is not None
        encoding = getattr(sys.stderr if as_json else sys.stdout, "encoding", None)
        width = shutil.get_terminal_size((100, 24)).columns
        for line in *timeline_lines(Playback(graph, graph.hardware, plan), width, encoding), "":
            console.say(line, err=as_json)
    if as_json:
        console.print_json(verdict_to_json(verdict) | ({"durations": describe_durations(graph)} if verdict else {}))
    else:
        if verdict.devices > 1:
            console.print_table(*devices.usage_table(verdict.usage))
            console.say("")
        for line in text.check_report(verdict, graph):
            console.say(line)
    if not verdict:
        raise click.exceptions.Exit(1)
