"""`streamplan inspect`."""

import click

from streamplan.cli import shells
from streamplan.cli.options import json_option


@click.command()
@click.argument("profile")
@click.option(
    "--hardware",
    metavar="PRESET|FILE",
    shell_complete=shells.presets,
    help="To say how full the cores are, and for estimates.  [default: the profile's chip]",
)
@click.option("--estimates", is_flag=True, help="Set the estimate that solve would use beside each measured kernel.")
@json_option
def inspect(profile: str, hardware: str | None, estimates: bool, as_json: bool) -> None:
    """Say where PROFILE's time goes, and the most that streams could win.

    PROFILE is op_summary_*.csv, kernel_details.csv, a trace, Nsight's table, or their folder or tar archive.
    No graph is needed.
    """
    import streamplan
    from streamplan.cli import console
    from streamplan.reporting.inspection import sections, to_json

    with console.progress_bar() as show:
        inspection = streamplan.inspect(
            profile, hardware, estimates=estimates, progress=lambda done: show(done, f"reading {profile}")
        )
    if as_json:
        console.print_json(to_json(inspection))
    else:
        console.print_sections(sections(inspection))
