"""`streamplan rebalance`."""

from dataclasses import replace
from typing import Any

import click

from streamplan.cli.options import OBJECTIVES, Reading, graph_options, json_option, optional_size


@click.command()
@click.argument("source", metavar="GRAPH")
@click.argument("plan_path", metavar="PLAN")
@click.option("-o", "--output", metavar="PLAN", help="Write the new plan here, or the running one if it stays.")
@click.option("--graph-output", metavar="FILE", help="Write the graph with the fresh durations here.")
@graph_options
@click.option("--durations", metavar="TABLE", help="A CSV of fresh durations, with the columns name and duration_us.")
@click.option(
    "--threshold", default=1.5, show_default=True, metavar="RATIO", help="Of the busiest device's work to the idlest's."
)
@click.option("--max-moved-bytes", metavar="SIZE", callback=optional_size, help="Cap the weights and state to move.")
@click.option("--objective", type=OBJECTIVES, help="What to minimise.  [default: the plan's own, else latency]")
@click.option("--time-limit", "time_limit_s", type=float, metavar="SECONDS", help="To search.  [default: 10]")
@click.option("--work-limit", type=int, metavar="N", help="Count work, not time, so that results repeat.")
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Seeds the search.")
@json_option
def rebalance(
    source: str,
    plan_path: str,
    output: str | None,
    graph_output: str | None,
    reading: Reading,
    durations: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Say whether the running PLAN is out of balance, and propose a better one.

    The fresh durations are those of GRAPH, of --profile or of --durations.
    """
    import streamplan
    from streamplan.api.save import save_pair
    from streamplan.cli import console, inputs
    from streamplan.loading.recall import record_reading
    from streamplan.reporting import rebalancing

    if reading.profile and durations is not None:
        raise click.UsageError("--profile and --durations both give the fresh durations; give one of them.")
    plan = streamplan.load_plan(plan_path)
    outputs = inputs.declare_outputs([output, graph_output], reading, source, plan_path, plan, durations)
    graph, read = inputs.read_graph(source, reading, plan)
    inputs.announce_compiling()
    outcome = streamplan.rebalance(graph, plan, graph.hardware, durations=durations, **options)
    saved = replace(outcome.plan, read_with=record_reading(source, read)) if outcome.proposed else outcome.plan
    save_pair(outputs, outcome.graph, graph_output, saved, output)
    if as_json:
        console.print_json(rebalancing.to_json(outcome))
    else:
        console.print_sections(rebalancing.sections(outcome))
    if graph_output:
        console.note(f"Wrote {graph_output}.")
    if output:
        console.note(f"Wrote {output}{'' if outcome.proposed else ': the running plan, unchanged'}.")
    elif outcome.proposed:
        console.note("Add -o new-plan.json to keep the plan.")
