"""Builds DLRM as it is set up for the Criteo Kaggle data, and a ranking model with many towers."""

from streamplan.catalog.zoo.builder import Activation, Builder
from streamplan.catalog.zoo.model import ZooModel

_CRITEO_ROWS = (
    *(1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194),
    *(27, 14992, 5461306, 10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572),
)


def _dlrm(net: Builder, batch: int, tables: int) -> None:
    width, features = 16, tables + 1
    dense = net.mlp("bottom", Activation((batch, 13)), [512, 256, 64, width])
    sparse = [
        net.embed(f"tables.{at}/lookup", (batch,), _CRITEO_ROWS[at % len(_CRITEO_ROWS)], width) for at in range(tables)
    ]
    with net.scope("interaction"):
        stacked = net.concat("stack", [dense, *sparse]).view(batch, features, width)
        products = net.matmul("dot", stacked, stacked, features)
        pairs = net.add("pairs", "Gather", [products], (batch, features * tables // 2))
        x = net.concat("concat", [dense, pairs])
    net.mlp("top", x, [512, 256, 1], "Sigmoid")


def _multi_tower(net: Builder, batch: int, tables: int, rows: int, experts: int, towers: int) -> None:
    """Add a tower for each task, which mixes the same experts through a gate of its own."""
    x = net.concat("features", [net.embed(f"tables.{at}/lookup", (batch,), rows, 32) for at in range(tables)])
    opinions = net.concat("stack", [net.mlp(f"experts.{at}", x, [512, 256]) for at in range(experts)])
    scores = []
    for tower in range(towers):
        with net.scope(f"towers.{tower}"):
            gate = net.each("softmax", "Softmax", net.linear("gate", x, experts, bias=False))
            scores.append(net.mlp("mlp", net.matmul("mix", gate, opinions, 256), [128, 64, 1], "Sigmoid"))
    net.concat("scores", scores)


MODELS = (
    ZooModel("dlrm", "DLRM for Criteo Kaggle", _dlrm, {"batch": 128, "tables": 26}),
    ZooModel(
        "multi-tower",
        "A recommender with gated task towers",
        _multi_tower,
        {"batch": 256, "tables": 24, "rows": 100_000, "experts": 8, "towers": 4},
        ("multi-tower-recommender", "mmoe"),
    ),
)
