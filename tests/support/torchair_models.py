"""Models of the kinds that Ascend users compile, and some whose ops become many GE nodes, or none."""

from functools import cache

import torch
from torch import nn
from torch_cases import Case, Mutating, Towers


class RmsNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width))

    def forward(self, x):
        wide = x.to(torch.float32)
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class GatedMlp(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gate, self.up = nn.Linear(width, 2 * width, bias=False), nn.Linear(width, 2 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)

    def forward(self, x):
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


class Block(nn.Module):
    """A decoder layer, with one norm written out and one of PyTorch's."""

    def __init__(self, width=16, heads=2):
        super().__init__()
        self.heads, self.first_norm, self.second_norm = heads, RmsNorm(width), nn.RMSNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.mlp = GatedMlp(width)

    def forward(self, x):
        batch, length, width = x.shape
        normed = self.first_norm(x)
        query, key, value = (
            project(normed).view(batch, length, self.heads, -1).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mask = torch.full((length, length), -1e4, dtype=x.dtype).triu(1)
        scores = query @ key.transpose(-1, -2) * (width // self.heads) ** -0.5 + mask
        mixed = scores.float().softmax(-1).type_as(x) @ value
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(self.second_norm(x))


class Experts(nn.Module):
    """Each token takes two of four experts, and the shared one."""

    def __init__(self, width=16):
        super().__init__()
        self.router, self.shared_gate = nn.Linear(width, 4, bias=False), nn.Linear(width, 1)
        self.experts, self.shared = nn.ModuleList(GatedMlp(width) for _ in range(4)), GatedMlp(width)

    def forward(self, x):
        scores = self.router(x).float().softmax(-1)
        best, chosen = scores.topk(2)
        shares = torch.zeros_like(scores).scatter(1, chosen, best / best.sum(-1, keepdim=True)).to(x.dtype)
        routed = sum(expert(x) * shares[:, at : at + 1] for at, expert in enumerate(self.experts))
        return routed + self.shared(x) * self.shared_gate(x).sigmoid()


class Uneven(nn.Module):
    """Ops that become no node, only a constant, nodes side by side, or nodes that nothing needs."""

    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.LayerNorm(8), nn.Dropout()

    def forward(self, x, counts):
        same = self.drop(x.to(torch.float32).contiguous()).expand(4, 8).clone()
        x.exp()
        left, right = (x + counts).split(4, dim=1)
        largest, where = self.norm(same).max(dim=1, keepdim=True)
        steps = torch.arange(4) * torch.tensor([1.0, 2.0, 3.0, 4.0])
        return torch.addcmul(left, right, steps, value=2) + largest, where, torch.cat([same, x[:0]]).tanh()


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.ones(8))

    def forward(self, x):
        new, old = x.sin(), self.last.cos()
        self.last.copy_(new)
        return old


class Blocks(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            narrow = self.first(x).relu()
        with torch.no_grad():
            plain = self.second(x).tanh()
        return narrow.float() + plain


MODELS = {
    "block": lambda: (Block().half(), (torch.randn(2, 4, 16).half(),)),
    "experts": lambda: (Experts().half(), (torch.randn(6, 16).half(),)),
    "towers": lambda: (Towers(), (torch.randn(4, 8),)),
    "uneven": lambda: (Uneven(), (torch.randn(4, 8), torch.randint(5, (4, 8)))),
    "mutating": lambda: (Mutating(), (torch.randn(4, 8),), {"state": torch.randn(4, 8)}),
    "cache": lambda: (Cache(), (torch.randn(8),)),
    "blocks": lambda: (Blocks(), (torch.randn(4, 8),)),
}


@cache
def case(name):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Case(*MODELS[name]())
