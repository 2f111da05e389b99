"""Describes the zoo's models, as records for JSON and as a table."""

from typing import Any

from streamplan.catalog.zoo import totals, zoo_graph, zoo_model
from streamplan.reporting.sections import Section, Table, untitled


def record(name: str) -> dict[str, Any]:
    model, graph = zoo_model(name), zoo_graph(name, {})
    return {
        "name": model.name,
        "aliases": list(model.aliases),
        "description": model.description,
        "dims": dict(model.defaults),
        "ops": len(graph.ops),
        "parameters": totals.parameters(graph),
        "matrix_flops": totals.matrix_flops(graph),
    }


def sections(models: list[dict[str, Any]]) -> list[Section]:
    header = ["Name", "Model", "Dimensions", "Ops", "Parameters", "GFLOPs"]
    rows = [
        [
            model["name"],
            model["description"],
            " ".join(f"{dim}={size}" for dim, size in model["dims"].items()),
            f"{model['ops']:,}",
            f"{model['parameters']:,}",
            f"{model['matrix_flops'] / 1e9:,.2f}",
        ]
        for model in models
    ]
    return [untitled(Table([header, *rows], header[3:]))]
