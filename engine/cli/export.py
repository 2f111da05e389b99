"""`streamplan export`."""

import click

from streamplan.cli import shells
from streamplan.cli.options import Reading, graph_options, json_option
from streamplan.exporters.registry import EXPORTERS


@click.command()
@click.argument("source", metavar="GRAPH")
@click.argument("plan_path", metavar="PLAN")
@click.option(
    "--to",
    "target",
    required=True,
    metavar="TARGET",
    shell_complete=shells.one_of(EXPORTERS),
    help=f"One of {', '.join(EXPORTERS)}.",
)
@click.option("-o", "--output", required=True, metavar="PATH", help="The file, or the folder, to write.")
@click.option(
    "--max-changes", type=int, metavar="N", help="For a recipe: list at most this many changes.  [default: 6]"
)
@click.option("--plan-output", metavar="FILE", help="For a recipe: also write the plan that its changes make.")
@graph_options
@json_option
def export(
    source: str,
    plan_path: str,
    target: str,
    output: str,
    max_changes: int | None,
    plan_output: str | None,
    reading: Reading,
    as_json: bool,
) -> None:
    """Write PLAN in the form that a runtime takes.

    A plan that the target would change is refused; make one that it obeys with `solve --for TARGET`. Here --force also
    takes a GE dump of any stage, and replaces edited files in the folder.
    """
    from streamplan.api.export import export_plan
    from streamplan.cli import console, inputs
    from streamplan.exporters.registry import require_exporter
    from streamplan.formats.result_json import verdict_to_json
    from streamplan.loading.plans import load_plan
    from streamplan.models.values import show_us

    require_exporter(target)
    if as_json and not {output, plan_output}.isdisjoint(("/dev/stdout", "/dev/fd/1")):
        raise click.UsageError("--json and this output both print to stdout; give one of them.")
    plan = load_plan(plan_path)
    outputs = inputs.declare_outputs([output] if output == "-" else [], reading, source, plan_path, plan)
    outputs.require_no_input(output)
    graph, _ = inputs.read_graph(source, reading, plan)
    # Only the user's own --force may replace files: a recorded one is for the profile.
    done = export_plan(
        outputs, graph, plan, target, output, graph.hardware, reading.force, source, max_changes, plan_output
    )
    if as_json:
        console.print_json({"target": target, "files": list(map(str, done.files))} | verdict_to_json(done.verdict))
    what = "Under the recipe the model" if target == "recipe" else "The plan"
    console.note(
        f"Wrote {', '.join(map(str, done.files))}. {what} takes {show_us(done.verdict.makespan_ns)}, simulated."
    )
