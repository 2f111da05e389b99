"""A mixture of experts with a shared expert, whose source a test can edit as a recipe says."""

import contextlib

import torch
import vendor_torchair
from torch import nn
from torchair_models import GatedMlp, RmsNorm

EXAMPLE = (64, 512)


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.router = RmsNorm(width), nn.Linear(width, 4, bias=False)
        self.experts, self.shared_expert = nn.ModuleList(GatedMlp(width) for _ in range(4)), GatedMlp(width)

    def forward(self, x):
        normed = self.norm(x)
        shares = self.router(normed).softmax(-1)
        routed = (torch.stack([expert(normed) for expert in self.experts], -1) * shares[:, None]).sum(-1)
        return x + routed + self.shared_expert(normed)


class Decoder(nn.Module):
    def __init__(self, width=EXAMPLE[1]):
        super().__init__()
        self.layers = nn.ModuleList(Layer(width) for _ in range(2))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


class Waiting(nn.Module):
    """`second` has a bias, and needs nothing of `first`."""

    def __init__(self, wait):
        super().__init__()
        self.first, self.second, self.wait = nn.Linear(16, 16), nn.Linear(16, 16), wait

    def forward(self, x):
        y = self.first(x)
        return y, self.second(self.wait(x, y))


def compile_edited(setup, wrappers):
    """In torchair's child: the GE graph of a `Decoder` whose modules are called inside the given lines.

    A wrapper is a module's path, its number n, and lines that end with an open `with`.
    """
    model = Decoder(16).half().eval()
    for path, n, lines in wrappers:
        found = model.get_submodule(path)
        for module in found if isinstance(found, nn.ModuleList) else [found]:
            body = [*lines, f"{' ' * 4 * len(lines)}return inner(self, x)"]
            forward = _function("self, x", body, n=n, inner=type(module).forward)
            module.__class__ = type("Edited", (type(module),), {"forward": forward})
    return _compiled(setup, model)


def compile_waiting(setup, lines):
    return _compiled(setup, Waiting(_function("x, y", [*lines, "return x"])).half())


def _function(arguments, lines, **names):
    import torchair

    names |= {"torchair": torchair, "contextlib": contextlib}
    exec(f"def function({arguments}):\n" + "".join(f"    {line}\n" for line in lines), names)
    return names["function"]


def _compiled(setup, model):
    import torchair

    torch._dynamo.reset()
    names = {"torch": torch, "torchair": torchair, "model": model}
    exec(setup, names)
    names["config"].export.experimental.enable_record_nn_module_stack = True
    with torch.no_grad():
        names["model"](torch.randn(4, 16).half())
    return vendor_torchair.loaded[-1]
