"""PyTorch models with parallel branches and random weights, for `benchmark_device.py`. None reads a value on the host,
so each can be captured as a device graph."""

import torch
from torch import nn

Example = tuple[nn.Module, tuple[torch.Tensor, ...]]
Size = int | tuple[int, int]


class Branches(nn.ModuleList):
    """Gives one input to each branch, and joins their results along the channels."""

    def __init__(self, *branches: nn.Module) -> None:
        super().__init__(branches)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(x) for branch in self], 1)


def _convolutions(channels: int, *steps: tuple[int, Size], stride: int = 1, padded: bool = True) -> nn.Sequential:
    """A convolution and a ReLU for each (channels, kernel), with batch norm folded in. Only the last has the stride."""
    layers: list[nn.Module] = []
    for at, (width, kernel) in enumerate(steps, 1):
        step = stride if at == len(steps) else 1
        convolution = nn.Conv2d(channels, width, kernel, step, "same" if padded and step == 1 else 0)
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        layers += [convolution, nn.ReLU()]
        channels = width
    return nn.Sequential(*layers)


def _block(channels: int, pooled: int, *branches: nn.Module) -> Branches:
    return Branches(*branches, nn.Sequential(nn.AvgPool2d(3, 1, 1), _convolutions(channels, (pooled, 1))))


def inception_v3() -> Example:
    """The network of Szegedy et al., "Rethinking the Inception Architecture" (2016), without its auxiliary head."""
    conv, row, column = _convolutions, (1, 7), (7, 1)
    layers: list[nn.Module] = [conv(3, (32, 3), stride=2), conv(32, (32, 3), padded=False), conv(32, (64, 3))]
    layers += [nn.MaxPool2d(3, 2), conv(64, (80, 1), (192, 3), padded=False), nn.MaxPool2d(3, 2)]
    for c, pooled in ((192, 32), (256, 64), (288, 64)):
        layers.append(
            _block(c, pooled, conv(c, (64, 1)), conv(c, (48, 1), (64, 5)), conv(c, (64, 1), (96, 3), (96, 3)))
        )
    deep = conv(288, (64, 1), (96, 3), (96, 3), stride=2)
    layers.append(Branches(conv(288, (384, 3), stride=2), deep, nn.MaxPool2d(3, 2)))
    for c in (128, 160, 160, 192):
        deep = conv(768, (c, 1), (c, column), (c, row), (c, column), (192, row))
        layers.append(_block(768, 192, conv(768, (192, 1)), conv(768, (c, 1), (c, row), (192, column)), deep))
    deep = conv(768, (192, 1), (192, row), (192, column), (192, 3), stride=2)
    layers.append(Branches(conv(768, (192, 1), (320, 3), stride=2), deep, nn.MaxPool2d(3, 2)))
    for c in (1280, 2048):
        stems = conv(c, (384, 1)), conv(c, (448, 1), (384, 3))
        forks = (nn.Sequential(stem, Branches(conv(384, (384, (1, 3))), conv(384, (384, (3, 1))))) for stem in stems)
        layers.append(_block(c, 192, conv(c, (320, 1)), *forks))
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))
    return model, (torch.randn(1, 3, 299, 299),)


def towers(width: int = 1024, count: int = 8) -> Example:
    """Towers of four layers on one batch of features, and a head, as in a recommender."""
    each = (
        nn.Sequential(*(one for _ in range(4) for one in (nn.Linear(width, width), nn.ReLU()))) for _ in range(count)
    )
    return nn.Sequential(Branches(*each), nn.Linear(count * width, 16)), (torch.randn(64, width),)


class Experts(nn.Module):
    """A shared expert beside routed ones, each of which takes the quarter of the tokens that score highest for it."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.router = nn.Linear(width, count)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)) for _ in range(count + 1)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shared, *routed = self.experts
        gates, tokens = self.router(x).softmax(1).topk(len(x) // 4, 0)
        results = [expert(x[tokens[:, at]]) * gates[:, at, None] for at, expert in enumerate(routed)]
        output: torch.Tensor = shared(x)
        for at, result in enumerate(results):  # One expert's tokens are distinct, so the sums repeat exactly.
            output = output.index_add(0, tokens[:, at], result)
        return output


def experts(width: int = 1024, count: int = 8) -> Example:
    return Experts(width, count), (torch.randn(128, width),)


MODELS = {"inception-v3": inception_v3, "towers": towers, "experts": experts}
