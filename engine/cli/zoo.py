"""`streamplan zoo`."""

import click

from streamplan.cli import shells
from streamplan.cli.options import json_option


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=shells.zoo_models)
@json_option
def zoo(names: tuple[str, ...], as_json: bool) -> None:
    """List the models that zoo:NAME stands for.

    Sizes are at the default dimensions. GFLOPs are those of matrix products and convolutions, with a multiply-add
    counted as two.
    """
    from streamplan.catalog.zoo import zoo_names
    from streamplan.cli import console
    from streamplan.reporting.zoo import record, sections

    models = [record(name) for name in names or zoo_names()]
    if as_json:
        console.print_json({"models": models})
    else:
        console.print_sections(sections(models))
        console.note("Give zoo:NAME in place of a graph, and change a dimension with --dim NAME=VALUE.")
