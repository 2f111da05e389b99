"""`streamplan layouts`."""

import shlex
from typing import Any

import click

from streamplan.cli import shells
from streamplan.cli.options import json_option, optional_size, parse_dims


@click.command()
@click.argument("config")
@click.option(
    "--devices", metavar="COUNTS", help="Counts to sweep: 8, 1-16 or 2,4,8.  [default: the hardware's, or 1-8]"
)
@click.option(
    "--hardware",
    metavar="PRESET|FILE",
    shell_complete=shells.presets,
    help="See `streamplan hardware`.  [default: ascend-910b]",
)
@click.option(
    "--dim",
    "dims",
    metavar="NAME=VALUE",
    multiple=True,
    callback=parse_dims,
    help="The prompt's sequence (1024), a decode step's batch (searched up to 256), or its past (mid-answer).",
)
@click.option("--output-tokens", type=int, metavar="N", help="The length of an answer.  [default: 1024]")
@click.option("--max-first-token-ms", type=float, metavar="MS", help="The limit on the time to the first token.")
@click.option("--max-token-ms", type=float, metavar="MS", help="The limit on the time of each later token.")
@click.option(
    "--reserve-bytes", metavar="SIZE", callback=optional_size, help="Memory to leave free on each.  [default: a tenth]"
)
@click.option("-o", "--output", metavar="PLAN", help="Write the best layout's plan here.")
@click.option(
    "--report", "report_path", metavar="FILE", help="Draw the frontier: a .html page, or a .svg or .png picture."
)
@json_option
def layouts(config: str, output: str | None, report_path: str | None, as_json: bool, **options: Any) -> None:
    """Choose the tensor, pipeline, expert and data parallelism of a language model.

    CONFIG is its Hugging Face config.json, or its folder. The best layout has the most throughput a device within the
    limits. Exits with 1 if there is none.
    """
    import streamplan
    from streamplan.api.report import draw_lead, file_name, report_format
    from streamplan.cli import console
    from streamplan.formats.json_text import dump_json
    from streamplan.formats.plan_json import plan_to_json
    from streamplan.loading.input_files import input_files
    from streamplan.reporting.html.leads import layouts_lead
    from streamplan.reporting.layouts import sections, to_json
    from streamplan.system.outputs import Outputs

    kind = None if report_path is None else report_format(report_path)
    outputs = Outputs(input_files(config, hardware=options["hardware"]))
    outputs.name(output, report_path)
    with console.progress_bar() as show:
        show(0, f"reading {config}")
        found = streamplan.layouts(config, **options, progress=lambda done: show(done, "simulating layouts"))
    files = {}
    if output and found.plan:
        files[output] = dump_json(plan_to_json(found.plan, output))
    if report_path and kind == "html":
        pair = shlex.join([file_name(config, "CONFIG"), file_name(output, "PLAN")])
        lead = layouts_lead(found, f"streamplan export {pair} --to vllm -o serve.sh")
        files[report_path] = draw_lead(lead, config, found.plan)
    elif report_path and found.rows:
        from streamplan.reporting.pictures.frontier import frontier_picture

        files[report_path] = frontier_picture(found, "svg" if kind == "svg" else "png")
    outputs.write(files)
    if as_json:
        console.print_json(to_json(found))
    else:
        console.print_sections(sections(found))
    if files:
        console.note(f"Wrote {', '.join(files)}.")
    if found.best is None:
        raise click.exceptions.Exit(1)
    if not output:
        console.note("Add -o plan.json to keep the plan.")
    elif not as_json:
        console.note(f"Next: `streamplan export {shlex.join([config, output])} --to vllm -o serve.sh`.")
