"""`streamplan methods`."""

import click

from streamplan.cli.options import json_option


@click.command()
@json_option
def methods(as_json: bool) -> None:
    """List the names that --method takes."""
    from streamplan.cli import console
    from streamplan.driver.methods import summaries
    from streamplan.reporting.sections import Table, untitled

    if as_json:
        console.print_json({"methods": [{"method": name, "summary": text} for name, text in summaries().items()]})
    else:
        console.print_sections([untitled(Table([["method", "what it is"], *map(list, summaries().items())]))])
