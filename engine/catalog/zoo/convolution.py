"""Builds the kernels of convolutional networks. Images are (batch, height, width, channels)."""

import math

from streamplan.catalog.zoo.builder import Activation, Builder, Shape, half
from streamplan.costs.ops import products, vectors
from streamplan.models.errors import InputError


def conv(
    net: Builder,
    name: str,
    x: Activation,
    channels: int,
    kernel: int | tuple[int, int] = 1,
    stride: int = 1,
    *,
    padded: bool = True,
    groups: int = 1,
    per_channel: int = 2,
) -> Activation:
    """Add a convolution. `per_channel` is 2 for a fused batch normalisation, 1 for a bias and 0 for neither."""
    window = (kernel, kernel) if isinstance(kernel, int) else kernel
    shape = (*_slide(x, window, stride, padded), channels)
    taps = math.prod(window) * x.shape[-1] // groups
    others, places = [half(per_channel, channels), half(*shape)], math.prod(shape[:-1])
    work = products.convolution(x.tensor, half(channels, taps), others, places=places, channels=channels, groups=groups)
    return net.add(name, "Conv", [x], shape, work, parameters=(taps + per_channel) * channels)


def conv_relu(
    net: Builder,
    name: str,
    x: Activation,
    channels: int,
    kernel: int | tuple[int, int] = 1,
    stride: int = 1,
    *,
    padded: bool = True,
) -> Activation:
    with net.scope(name):
        return net.each("relu", "Relu", conv(net, "conv", x, channels, kernel, stride, padded=padded))


def pool(
    net: Builder, name: str, op_type: str, x: Activation, stride: int = 1, *, kernel: int = 3, padded: bool = True
) -> Activation:
    shape = (*_slide(x, (kernel, kernel), stride, padded), x.shape[-1])
    return net.add(name, op_type, [x], shape, vectors.pool([x.tensor], [half(*shape)], kernel**2))


def classify(net: Builder, x: Activation) -> None:
    """Add the head for ImageNet's thousand classes."""
    with net.scope("head"):
        net.linear("fc", net.add("pool", "GlobalAveragePool", [x], (x.shape[0], x.shape[-1])), 1000)


def _slide(x: Activation, window: tuple[int, int], stride: int, padded: bool) -> Shape:
    sides = [(side - (1 if padded else span)) // stride + 1 for side, span in zip(x.shape[1:3], window, strict=True)]
    if min(sides) < 1:
        raise InputError("the image shrinks to nothing on its way through; give a larger --dim image")
    return (x.shape[0], *sides)
