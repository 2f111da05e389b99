"""`streamplan calibrate`."""

import click

from streamplan.cli import shells
from streamplan.cli.options import json_option


@click.command()
@click.argument("profiles", metavar="PROFILE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="Write the calibrated hardware file here.")
@click.option(
    "--hardware",
    metavar="PRESET|FILE",
    shell_complete=shells.presets,
    help="What to start from.  [default: the profiles' chip]",
)
@json_option
def calibrate(profiles: tuple[str, ...], output: str | None, hardware: str | None, as_json: bool) -> None:
    """Fit the estimates to your chip, from profiles that have shapes.

    It gives the error before and after, on kernels that the fit left out. Pass the file to --hardware.
    """
    import streamplan
    from streamplan.cli import console
    from streamplan.loading.input_files import input_files
    from streamplan.reporting.calibration import sections, to_json
    from streamplan.system.outputs import Outputs

    Outputs(input_files(profiles, hardware=hardware)).name(output)
    calibration = streamplan.calibrate(profiles, hardware)
    if output:
        streamplan.save(calibration.hardware, output)
    if as_json:
        console.print_json(to_json(calibration))
    else:
        console.print_sections(sections(calibration))
    if output:
        console.note(f"Wrote {output}.")
    elif calibration.improved:
        console.note("Add -o hardware.json to keep the constants.")
