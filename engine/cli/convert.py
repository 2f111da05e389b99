"""`streamplan convert`."""

import click

from streamplan.cli.options import Reading, graph_options, json_option


@click.command()
@click.argument("source", metavar="GRAPH")
@click.option("-o", "--output", metavar="GRAPH.json", required=True, help="Ends in .gz to be gzipped.")
@graph_options
@json_option
def convert(source: str, output: str, reading: Reading, as_json: bool) -> None:
    """Write GRAPH, with its durations, as a graph file.

    The file can be edited: to label streams or add modes, say.
    """
    from streamplan.api.save import save
    from streamplan.cli import console, inputs
    from streamplan.costs.describe import describe_durations

    inputs.declare_outputs([output], reading, source)
    graph, _ = inputs.read_graph(source, reading)
    durations = describe_durations(graph)
    save(graph, output)
    if as_json:
        console.print_json({"ops": len(graph.ops), "edges": len(graph.edges), "durations": durations})
    else:
        console.note(f"Durations: {durations}.")
    console.note(f"Wrote {output}.")
