"""Builds Inception v3, without the auxiliary head that only training uses."""

from collections.abc import Sequence

from streamplan.catalog.zoo.builder import Activation, Builder
from streamplan.catalog.zoo.convolution import classify, conv_relu, pool
from streamplan.catalog.zoo.model import ZooModel

_Conv = tuple[int, int | tuple[int, int]]
"""Channels and kernel."""


def _inception_v3(net: Builder, batch: int, image: int) -> None:
    with net.scope("stem"):
        x = conv_relu(net, "1", Activation((batch, image, image, 3)), 32, 3, 2, padded=False)
        x = conv_relu(net, "3", conv_relu(net, "2", x, 32, 3, padded=False), 64, 3)
        x = pool(net, "pool1", "MaxPool", x, 2, padded=False)
        x = conv_relu(net, "5", conv_relu(net, "4", x, 80), 192, 3, padded=False)
        x = pool(net, "pool2", "MaxPool", x, 2, padded=False)
    for at, pooled in enumerate((32, 64, 64)):
        x = _mixed(net, at, x, pooled, [(64, 1)], [(48, 1), (64, 5)], [(64, 1), (96, 3), (96, 3)])
    x = _reduction(net, 3, x, [(384, 3)], [(64, 1), (96, 3), (96, 3)])
    row, column = (1, 7), (7, 1)
    for at, n in enumerate((128, 160, 160, 192), 4):
        twice: list[_Conv] = [(n, 1), (n, column), (n, row), (n, column), (192, row)]
        x = _mixed(net, at, x, 192, [(192, 1)], [(n, 1), (n, row), (192, column)], twice)
    x = _reduction(net, 8, x, [(192, 1), (320, 3)], [(192, 1), (192, row), (192, column), (192, 3)])
    classify(net, _expanded(net, 10, _expanded(net, 9, x)))


def _branch(net: Builder, number: int, x: Activation, steps: Sequence[_Conv], *, halving: bool = False) -> Activation:
    for at, (channels, kernel) in enumerate(steps, 1):
        halves = halving and at == len(steps)
        x = conv_relu(net, f"branch{number}/{at}", x, channels, kernel, 2 if halves else 1, padded=not halves)
    return x


def _pooled(net: Builder, x: Activation, channels: int) -> Activation:
    return conv_relu(net, "branch_pool", pool(net, "branch_pool/pool", "AveragePool", x), channels)


def _mixed(net: Builder, block: int, x: Activation, pooled: int, *branches: Sequence[_Conv]) -> Activation:
    with net.scope(f"mixed.{block}"):
        ends = [_branch(net, at, x, steps) for at, steps in enumerate(branches)]
        return net.concat("concat", [*ends, _pooled(net, x, pooled)])


def _reduction(net: Builder, block: int, x: Activation, *branches: Sequence[_Conv]) -> Activation:
    with net.scope(f"mixed.{block}"):
        ends = [_branch(net, at, x, steps, halving=True) for at, steps in enumerate(branches)]
        return net.concat("concat", [*ends, pool(net, "pool", "MaxPool", x, 2, padded=False)])


def _expanded(net: Builder, block: int, x: Activation) -> Activation:
    with net.scope(f"mixed.{block}"):
        ends = [_branch(net, 0, x, [(320, 1)])]
        for at, steps in enumerate(([(384, 1)], [(448, 1), (384, 3)]), 1):
            trunk = _branch(net, at, x, steps)
            ends.append(conv_relu(net, f"branch{at}/row", trunk, 384, (1, 3)))
            ends.append(conv_relu(net, f"branch{at}/column", trunk, 384, (3, 1)))
        return net.concat("concat", [*ends, _pooled(net, x, 192)])


MODELS = (ZooModel("inception-v3", "Inception v3", _inception_v3, {"batch": 1, "image": 299}, ("inception",)),)
