"""Small PyTorch models, seeded plans for them, and their generated files."""

import copy
import random
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import networkx as nx
import torch
from torch import nn

import streamplan
from streamplan.exporters.request import ExportRequest
from streamplan.models.plan import Event, Plan, Stream


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.towers = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8)) for _ in range(3))

    def forward(self, x):
        first, second, third = (tower(x) for tower in self.towers)
        return first * second + third


class Mutating(nn.Module):
    """Writes an intermediate through views, a buffer and an input, with readers before and after each write."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(4, 8))

    def forward(self, x, *, state):
        hidden = x.sin()
        left, right = hidden.chunk(2, dim=1)
        early, old = left.exp(), self.total.cos() + state.tanh()
        right.mul_(2)
        hidden.relu_()
        self.total.add_(hidden)
        state.sub_(x)
        largest, where = torch.max(hidden.t(), dim=0)
        return {"sum": torch.add(old, self.total, alpha=2), "parts": (early[1:], largest + where, None), "x": x}


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(16, 8), nn.Linear(8, 16, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("places", torch.randn(5, 8), persistent=False)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True, activation=nn.SiLU())

    def forward(self, tokens):
        mask = torch.full((5, 5), -1e9).triu(1)
        return self.head(self.layer(self.embed(tokens) + self.places, mask))


MODELS = {
    "towers": lambda: (Towers(), (torch.randn(4, 8),), {}),
    "mutating": lambda: (Mutating(), (torch.randn(4, 8),), {"state": torch.randn(4, 8)}),
    "transformer": lambda: (Transformer(), (torch.randint(16, (2, 5)),), {}),
}


class Case:
    def __init__(self, model, args, kwargs=None, functional=False):
        self.model, self.inputs = model.eval(), (args, kwargs or {})
        with torch.no_grad():
            self.exported = torch.export.export(copy.deepcopy(model), *copy.deepcopy(self.inputs))
        if functional:
            self.exported = self.exported.run_decompositions()
        self.graph = streamplan.from_torch(self.exported, hardware="ascend-910b")

    def fresh_inputs(self):
        return torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, self.inputs)

    def assert_runs_like_the_model(self, planned, calls=2):
        """Outputs, written inputs and, from the second call on, buffers."""
        plain = copy.deepcopy(self.model)
        plain.load_state_dict(self.exported.state_dict)
        for _ in range(calls):
            ours, theirs = self.fresh_inputs(), self.fresh_inputs()
            with torch.no_grad():
                expected = plain(*theirs[0], **theirs[1])
            torch.testing.assert_close((planned(*ours[0], **ours[1]), ours), (expected, theirs))


@cache
def case(name, functional=False):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Case(*MODELS[name](), functional)


def scattered(graph, seed, streams=3):
    """Any order on any streams, with just the events that its edges need."""
    rng, order = random.Random(seed), nx.DiGraph((edge.source, edge.target) for edge in graph.edges)
    order.add_nodes_from(op.name for op in graph.ops)
    names = list(nx.lexicographical_topological_sort(order, {name: rng.random() for name in order}.get))
    home = {name: rng.randrange(streams) for name in names}
    lanes = [[name for name in names if home[name] == at] for at in range(streams)]
    order.add_edges_from(pair for lane in lanes for pair in pairwise(lane))
    pairs = sorted(nx.transitive_reduction(order).edges)
    return Plan(tuple(map(Stream, lanes)), tuple(Event(a, b) for a, b in pairs if home[a] != home[b]))


def source_of(exporter, graph, plan):
    verdict = streamplan.check(graph, plan)
    assert verdict.valid
    return exporter.export(ExportRequest(graph, graph.hardware, plan, verdict, Path("planned.py")))


def generated(exporter, graph, plan):
    module = ModuleType("planned")
    exec(compile(source_of(exporter, graph, plan), "planned.py", "exec"), module.__dict__)
    return module
