"""`streamplan explain`."""

import shutil
import sys
from typing import Any

import click

from streamplan.cli.options import OBJECTIVES, Reading, graph_options, json_option


@click.command()
@click.argument("source", metavar="GRAPH")
@click.argument("plan_path", metavar="PLAN")
@graph_options
@click.option("--measured", metavar="PROFILE", help="A profile of the applied plan, to lay beside the prediction.")
@click.option("--objective", type=OBJECTIVES, help="With throughput, explain the period.  [default: the plan's own]")
@click.option("--resolve/--no-resolve", default=True, help="Solve again to price changes.  [default: on]")
@click.option("--time-limit", "time_limit_s", type=float, metavar="SECONDS", help="For all re-solves together.")
@click.option("--work-limit", type=int, metavar="N", help="Count work, so that results repeat.  [default: 1500]")
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Seeds the re-solves.")
@json_option
def explain(source: str, plan_path: str, reading: Reading, as_json: bool, **options: Any) -> None:
    """Say where PLAN's time goes, what limits it, and what would help.

    Exits with 1 if the plan cannot run, and names the culprit.
    """
    from streamplan.analysis.playback import Playback
    from streamplan.api import explain as explaining
    from streamplan.cli import console, inputs
    from streamplan.loading.sources import load_plan
    from streamplan.reporting import drift, terminal
    from streamplan.reporting.explanation import sections, to_json

    plan = load_plan(plan_path)
    graph, _ = inputs.read_graph(source, reading, plan)
    if options["resolve"]:
        inputs.announce_compiling()
    assert graph.hardware is not None
    with console.progress_bar() as show:
        found = explaining.explain(graph, plan, graph.hardware, progress=show, **options)
    if as_json:
        console.print_json(to_json(found) | ({"drift": drift.to_json(found.drift)} if found.drift else {}))
    else:
        verdict, *rest = sections(found)
        for line in verdict.parts:
            console.say(str(line))
        if found.valid:
            console.say("")
            if found.verdict.period_ns is not None:
                console.say("One item's way through the plan:")
            width = shutil.get_terminal_size((100, 24)).columns
            for line in terminal.timeline_lines(Playback(graph, graph.hardware, plan), width, sys.stdout.encoding):
                console.say(line)
            console.say("")
            console.print_sections([*(drift.sections(found.drift) if found.drift else ()), *rest])
    if not found.valid:
        raise click.exceptions.Exit(1)
