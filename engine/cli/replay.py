"""`streamplan replay`."""

import os
import shlex
from pathlib import Path

import click

from streamplan.cli import shells
from streamplan.cli.options import json_option


@click.command()
@click.argument("trace")
@click.option(
    "--hardware",
    metavar="PRESET|FILE",
    shell_complete=shells.presets,
    help="For the gap between kernels and the costs of events.  [default: the trace's chip]",
)
@click.option(
    "--row",
    type=click.IntRange(min=1),
    metavar="N",
    help="The step to explain and to write, by its row.  [default: the one of median length]",
)
@click.option("-o", "--output", metavar="NAME.json", help="Write that step's plan, and its graph as NAME.graph.json.")
@click.option("--report", "report_path", metavar="FILE.html", help="Draw that step, simulated above measured.")
@json_option
def replay(
    trace: str, hardware: str | None, row: int | None, output: str | None, report_path: str | None, as_json: bool
) -> None:
    """Simulate each step of TRACE, and set that beside the recording.

    TRACE is a torch.profiler trace or an Ascend profile, or a folder or a tar archive with one for each rank.
    """
    import streamplan
    from streamplan.api.report import draw_lead, file_name, require_page
    from streamplan.api.save import claim_companion, save_pair
    from streamplan.cli import console
    from streamplan.profiles.device.files import profile_files
    from streamplan.reporting.html.leads import replay_lead
    from streamplan.reporting.replay import sections, to_json
    from streamplan.system.outputs import Outputs

    require_page(report_path)
    files = profile_files(Path(trace)) if (output or report_path) and os.path.isdir(trace) else [trace]
    outputs = Outputs([*files, *filter(None, [hardware])])
    outputs.name(output, report_path)
    graph_path = claim_companion(outputs, output)
    with console.progress_bar() as show:
        show(0, f"replaying {trace}")
        replayed = streamplan.replay(trace, hardware)
    if row and row > len(replayed.steps):
        raise streamplan.InputError(f"--row is {row}, but the last is {len(replayed.steps)}; give one from 1 to that")
    step = replayed.steps[row - 1] if row else replayed.median_step
    if output:
        save_pair(outputs, step.graph, graph_path, step.plan, output)
    if as_json:
        console.print_json(to_json(replayed, step))
    else:
        console.print_sections(sections(replayed, step))
    if report_path:
        lead = replay_lead(file_name(trace, ""), replayed, step)
        outputs.write({report_path: draw_lead(lead, step.graph, step.plan, step.recorded_ns)})
        console.note(f"Wrote {report_path}.")
    if output and graph_path:
        console.note(f"Wrote {output} and {graph_path}. Next: `streamplan check {shlex.join([graph_path, output])}`.")
