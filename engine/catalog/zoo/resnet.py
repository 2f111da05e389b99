"""Builds ResNet-50, with the stride on each block's 3x3 convolution, as torchvision has it."""

from streamplan.catalog.zoo.builder import Activation, Builder
from streamplan.catalog.zoo.convolution import classify, conv, conv_relu, pool
from streamplan.catalog.zoo.model import ZooModel


def _resnet50(net: Builder, batch: int, image: int) -> None:
    x = conv_relu(net, "stem", Activation((batch, image, image, 3)), 64, 7, 2)
    x = pool(net, "stem/pool", "MaxPool", x, 2)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            with net.scope(f"layer{stage + 1}.{block}"):
                x = _bottleneck(net, x, 64 << stage, 2 if stage and not block else 1)
    classify(net, x)


def _bottleneck(net: Builder, x: Activation, width: int, stride: int) -> Activation:
    y = conv_relu(net, "spatial", conv_relu(net, "reduce", x, width), width, 3, stride)
    y = conv(net, "expand", y, 4 * width)
    if x.shape != y.shape:
        x = conv(net, "downsample", x, 4 * width, 1, stride)
    return net.each("relu", "Relu", net.each("add", "Add", y, x))


MODELS = (ZooModel("resnet50", "ResNet-50", _resnet50, {"batch": 1, "image": 224}),)
