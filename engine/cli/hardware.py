"""`streamplan hardware`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamplan.cli import shells
from streamplan.cli.options import json_option, optional_size

if TYPE_CHECKING:
    from streamplan.models.hardware import Hardware


@click.command()
@click.argument("source", metavar="[PRESET|FILE]", required=False, shell_complete=shells.presets)
@click.option("-o", "--output", metavar="FILE", help="Write it as a hardware file, to edit.")
@click.option("--detect", is_flag=True, help="Take the devices and links from this machine's nvidia-smi or npu-smi.")
@click.option("--matrix", metavar="FILE", help="Take them from that tool's saved topology, or a table of bandwidths.")
@click.option("--unit", metavar="UNIT", help="Of the table's bare numbers: GB/s, Gb/s, MB/s...  [default: its own]")
@click.option("--memory", metavar="SIZE", callback=optional_size, help="The memory of each device, such as 8GiB.")
@click.option("--device-count", type=click.IntRange(min=1), metavar="N", help="How many devices there are.")
@json_option
def hardware(
    source: str | None,
    output: str | None,
    detect: bool,
    matrix: str | None,
    unit: str | None,
    memory: int | None,
    device_count: int | None,
    as_json: bool,
) -> None:
    """List the hardware presets, print one, or build your own on top of one.

    Each figure is marked as published, measured by others, measured or assumed. With no PRESET or FILE, the options
    change the chip that a topology names, or else ascend-910b.
    """
    import streamplan
    from streamplan.cli import console
    from streamplan.formats.hardware_json import hardware_to_json
    from streamplan.loading.input_files import input_files
    from streamplan.reporting.hardware_tables import constants_tables, figures_table, links_table
    from streamplan.reporting.sections import untitled
    from streamplan.system.outputs import Outputs

    if unit is not None and matrix is None:
        raise click.UsageError("--unit is that of a table; give --matrix too.")
    if detect and matrix is not None:
        raise click.UsageError("--detect and --matrix both give the links; keep one.")
    if (source, matrix, memory, device_count) == (None,) * 4 and not detect:
        if output:
            raise click.UsageError("-o writes one preset; name it.")
        _list_presets(as_json)
        return
    Outputs(input_files(matrix, hardware=source)).name(output)
    chosen = _edited(_machine(source, detect, matrix, unit), memory, device_count)
    if output:
        streamplan.save(chosen, output)
        console.note(f"Wrote {output}.")
    if as_json:
        console.print_json(hardware_to_json(chosen))
        return
    tables = [] if output else [figures_table(chosen), *constants_tables(chosen)]
    was_read = detect or matrix is not None
    if (chosen.links or (was_read and chosen.link)) and (not output or (was_read and Path(output).is_file())):
        tables.append(links_table(chosen))
    console.print_sections([untitled(*tables)])


def _list_presets(as_json: bool) -> None:
    import streamplan
    from streamplan.catalog.presets import ALIASES
    from streamplan.cli import console
    from streamplan.formats.hardware_json import hardware_to_json
    from streamplan.reporting.hardware_tables import presets_table
    from streamplan.reporting.sections import untitled

    presets = {name: streamplan.load_hardware(name) for name in [*streamplan.preset_names(), *ALIASES]}
    if as_json:
        console.print_json({"presets": [{**hardware_to_json(one), "name": name} for name, one in presets.items()]})
    else:
        console.print_sections([untitled(presets_table(presets))])
        console.note("`streamplan hardware NAME` gives each figure with its source.")


def _machine(source: str | None, detect: bool, matrix: str | None, unit: str | None) -> "Hardware":
    import streamplan
    from streamplan.loading.machine import detect_hardware, hardware_from_matrix

    base = None if source is None else streamplan.load_hardware(source)
    if matrix is not None:
        return hardware_from_matrix(matrix, base, unit)
    return detect_hardware(base) if detect else base or streamplan.load_hardware("ascend-910b")


def _edited(chosen: "Hardware", memory: int | None, device_count: int | None) -> "Hardware":
    from streamplan.catalog import edits

    if device_count is not None:
        if chosen.links and device_count > (chosen.device_count or device_count):
            raise click.UsageError(f"links are known for {chosen.device_count} devices; give --device-count no more.")
        chosen = edits.with_device_count(chosen, device_count)
    return chosen if memory is None else edits.with_memory(chosen, memory)
