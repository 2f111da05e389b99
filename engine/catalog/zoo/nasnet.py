"""Builds NASNet-A Mobile: cells of five two-armed blocks, each cell fed by the two before it."""

from streamplan.catalog.zoo.builder import Activation, Builder
from streamplan.catalog.zoo.convolution import classify, conv, pool
from streamplan.catalog.zoo.model import ZooModel

_Arm = tuple[int, int | str | None]
"""The state that it reads, and a separable convolution's kernel, a pool's type, or None to pass it on."""
_LAST, _EARLIER = 0, 1
"""The first two states are the cell's inputs. Each block adds its sum."""
_NORMAL: tuple[tuple[_Arm, _Arm], ...] = (
    ((_LAST, 5), (_EARLIER, 3)),
    ((_EARLIER, 5), (_EARLIER, 3)),
    ((_LAST, "AveragePool"), (_EARLIER, None)),
    ((_EARLIER, "AveragePool"), (_EARLIER, "AveragePool")),
    ((_LAST, 3), (_LAST, None)),
)
_REDUCTION: tuple[tuple[_Arm, _Arm], ...] = (
    ((_LAST, 5), (_EARLIER, 7)),
    ((_LAST, "MaxPool"), (_EARLIER, 7)),
    ((_LAST, "AveragePool"), (_EARLIER, 5)),
    ((3, None), (2, "AveragePool")),
    ((2, 3), (_LAST, "MaxPool")),
)


def _nasnet_mobile(net: Builder, batch: int, image: int) -> None:
    x = earlier = conv(net, "stem/conv", Activation((batch, image, image, 3)), 32, 3, 2, padded=False)
    cells = [(11, 2), (22, 2), *[(44, 1)] * 4, (88, 2), *[(88, 1)] * 4, (176, 2), *[(176, 1)] * 4]
    for at, (channels, stride) in enumerate(cells):
        with net.scope(f"cells.{at}"):
            earlier, x = x, _cell(net, x, earlier, channels, stride)
    classify(net, net.each("head/relu", "Relu", x))


def _cell(net: Builder, x: Activation, earlier: Activation, channels: int, stride: int) -> Activation:
    states = [
        conv(net, "squeeze/conv", net.each("squeeze/relu", "Relu", x), channels),
        earlier if earlier is x else _adjusted(net, earlier, x, channels),
    ]
    for at, block in enumerate(_NORMAL if stride == 1 else _REDUCTION):
        ends = []
        for side, (state, action) in zip(("left", "right"), block, strict=True):
            with net.scope(f"block{at}/{side}"):
                ends.append(_arm(net, states[state], action, channels, stride if state <= _EARLIER else 1))
        states.append(net.each(f"block{at}/add", "Add", *ends))
    return net.concat("concat", states[1 if stride == 1 else 3 :])


def _adjusted(net: Builder, earlier: Activation, like: Activation, channels: int) -> Activation:
    """Bring the earlier input to the cell's channels and to the later input's resolution."""
    with net.scope("adjust"):
        x = net.each("relu", "Relu", earlier)
        if x.shape[1] == like.shape[1]:
            return conv(net, "conv", x, channels)
        halves = [
            conv(net, f"conv{at}", pool(net, f"pool{at}", "AveragePool", x, 2, kernel=1), (channels + at) // 2)
            for at in range(2)
        ]
        return net.concat("concat", halves)


def _arm(net: Builder, x: Activation, action: int | str | None, channels: int, stride: int) -> Activation:
    if action is None:
        return x
    if isinstance(action, str):
        return pool(net, "pool", action, x, stride)
    for at, step in enumerate((stride, 1), 1):
        x = net.each(f"relu{at}", "Relu", x)
        x = conv(net, f"depthwise{at}", x, x.shape[-1], action, step, groups=x.shape[-1], per_channel=0)
        x = conv(net, f"pointwise{at}", x, channels)
    return x


MODELS = (
    ZooModel(
        "nasnet-mobile", "NASNet-A Mobile", _nasnet_mobile, {"batch": 1, "image": 224}, ("nasnet", "nasnet-a-mobile")
    ),
)
