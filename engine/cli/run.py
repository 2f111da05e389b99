"""`streamplan run`."""

import os
from typing import Any

import click

from streamplan.cli.options import Reading, device_option, graph_options, json_option, stages_option


@click.command()
@click.argument("model", metavar="MODEL|FEEDS")
@click.argument("plan_path", metavar="[PLAN]", required=False)
@stages_option
@click.option("--seconds", type=float, metavar="N", help="With --stages: how long to run.  [default: until Ctrl-C]")
@graph_options
@click.option("--inputs", metavar="FILE.npz", help="Example inputs by name.  [default: the model's own, else random]")
@click.option("--warmups", default=10, show_default=True, metavar="N", help="Runs of each way before any is timed.")
@click.option("--repeats", default=100, show_default=True, metavar="N", help="Timed runs of each way.")
@click.option("--cores", type=int, metavar="N", help="For the framework's own threading.  [default: one a stream]")
@click.option("--seed", default=0, show_default=True, metavar="N", help="Seeds the random inputs.")
@device_option
@click.option("--optimise", is_flag=True, help="The plan is for the graph that ONNX Runtime makes of the model.")
@click.option("--trace", metavar="FILE", help="Write a typical run as a Chrome trace, for --measured or Perfetto.")
@click.option("--report", metavar="FILE.html", help="With --stages: draw the run beside its prediction.")
@json_option
def run(model: str, plan_path: str | None, stages: str | None, reading: Reading, as_json: bool, **options: Any) -> None:
    """Execute an ONNX or .pt2 MODEL by PLAN, or live FEEDS on --stages, and measure it.

    Prints the measured time beside the predicted one and the framework's own. Without --profile, the prediction is
    simulated on durations and costs that are measured here first. Exits with 1 if the plan is not valid, the run fails
    or an output differs from the plain model's.

    FEEDS is a pipeline file of video feeds, which is planned here. Its frames, misses and faults are results, and the
    status is 0. It takes --seconds, --dim, --hardware, --seed, --trace, --report and --json.
    """
    from streamplan.cli import live

    if stages is not None:
        live.run(model, stages, reading, as_json, options)
    elif plan_path is None:
        raise click.UsageError("Missing argument 'PLAN'. For live feeds, give --stages FILE.py.")
    elif given := [name for name in ("seconds", "report") if options.pop(name) is not None]:
        raise click.UsageError(f"--{given[0]} is for live feeds, with --stages.")
    else:
        _run_model(model, plan_path, reading, as_json, options)


def _run_model(model: str, plan_path: str, reading: Reading, as_json: bool, options: dict[str, Any]) -> None:
    import streamplan
    from streamplan.cli import console, inputs
    from streamplan.loading.recall import recorded_reading
    from streamplan.running import report
    from streamplan.running.outputs import describe_mismatch

    if reading.estimate_modes:
        raise click.UsageError("a run sets no core limits, so --estimate-modes cannot apply.")
    if reading.precision or reading.fusions:
        raise click.UsageError("a run takes the model as it is, so --precision and --fusions cannot apply.")
    if reading.duration_from is not None:
        raise click.UsageError("a run takes a model, not a table or a drawing, so --duration-from cannot apply.")
    if not options["inputs"] and os.path.isfile(plan_path):
        recorded = recorded_reading(model, streamplan.load_plan(plan_path)).get("dims", {})
        if dims := {name: size for name, size in recorded.items() if name not in reading.dims}:
            console.note(f"Reading it as the plan was solved: {inputs.as_flags({'dims': dims})}")
    options |= {"dims": reading.dims, "profile": reading.profile, "hardware": reading.hardware, "force": reading.force}
    with console.progress_bar() as show:
        outcome = streamplan.run(model, plan_path, progress=show, **options)
    if as_json:
        console.print_json(report.to_json(outcome))
    else:
        console.print_sections(report.sections(outcome))
    if options["trace"]:
        console.note(f"Wrote {options['trace']}; give it to `streamplan explain` or `report` as --measured.")
    if not outcome:
        raise streamplan.RunError(describe_mismatch(outcome.agreement))
