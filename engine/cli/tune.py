"""`streamplan tune`."""

from typing import Any

import click

from streamplan.cli import shells
from streamplan.cli.options import Reading, device_option, graph_options, json_option, stages_option
from streamplan.exporters.registry import EXPORTERS


@click.command()
@click.argument("model", metavar="MODEL|FEEDS")
@stages_option
@click.option(
    "-o",
    "--output",
    metavar="FOLDER",
    help="Write the winner and all times here; for FEEDS, a file.",
)
@click.option("--streams", metavar="CAPS", help="Caps on streams to try.  [default: 1-8; on a CPU, up to its cores]")
@click.option("--devices", metavar="CAPS", help="Caps on devices to try; on a CPU, processes.  [default: 1]")
@click.option("--candidates", default=3, show_default=True, metavar="N", help="Plans to run in each round.")
@click.option("--rounds", default=2, show_default=True, metavar="N", help="Each corrects the costs, and solves again.")
@click.option(
    "--time-limit", "time_limit_s", type=float, metavar="SECONDS", help="To solve, each round.  [default: 10]"
)
@click.option("--work-limit", type=int, metavar="N", help="Count the solver's work, not time.")
@click.option("--seed", default=0, show_default=True, metavar="N", help="Seeds the search and the random inputs.")
@click.option("--inputs", metavar="FILE.npz", help="Example inputs by name.  [default: the model's own, else random]")
@click.option("--warmups", default=10, show_default=True, metavar="N", help="Runs of each way before any is timed.")
@click.option("--repeats", default=100, show_default=True, metavar="N", help="Timed runs of each way.")
@click.option("--cores", type=int, metavar="N", help="For plans and baselines alike.  [default: all]")
@device_option
@click.option("--measure", metavar="COMMAND", help="Your benchmark: it gets {export}, and prints the time last.")
@click.option(
    "--for",
    "target",
    metavar="TARGET",
    shell_complete=shells.one_of(EXPORTERS),
    help="With --measure: what to export.  [default: launch-list]",
)
@click.option("--baseline", metavar="COMMAND", help="With --measure: prints the time of your runtime's own way.")
@click.option(
    "--measure-timeout", "measure_timeout_s", default=3600.0, metavar="SECONDS", help="For each.  [default: 3600]"
)
@graph_options
@json_option
def tune(model: str, stages: str | None, output: str | None, reading: Reading, as_json: bool, **options: Any) -> None:
    """Profile MODEL, solve, run the best few plans, and keep what is really fastest.

    MODEL is an ONNX or .pt2 file, and runs here. With --measure it is any graph, and your command runs each plan on
    the device. Ctrl-C after the first round keeps the winner so far.

    With --stages, it measures the stages of FEEDS, a pipeline file of video feeds, and plans on those times. That takes
    -o, --dim, --hardware, --rounds, --time-limit, --work-limit, --seed and --json.
    """
    import streamplan
    from streamplan.cli import console, inputs, live

    if stages is not None:
        live.tune(model, stages, output, reading, as_json, options)
        return
    if not options["measure"]:
        live.refuse_feeds(model)
    from streamplan.tuning import text

    inputs.announce_compiling()
    with console.progress_bar() as show:
        tuning = streamplan.tune(model, output, progress=show, **reading._asdict(), **options)
    if as_json:
        console.print_json(text.to_json(tuning))
    else:
        console.print_sections(text.sections(tuning))
    if output:
        console.note(f"Wrote {output}{'' if tuning.winner.plan else '; its plan.json is the one-stream plan'}.")
    elif not tuning.winner.is_baseline:
        console.note("Add -o FOLDER to keep the plan.")
    if tuning.interrupted:
        raise KeyboardInterrupt
