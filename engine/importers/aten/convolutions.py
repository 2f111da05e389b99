"""Maps ATen's convolutions and pools."""

import math

from streamplan.costs.ops.products import convolution
from streamplan.costs.ops.tensors import Shape, Tensor
from streamplan.costs.ops.vectors import pool, vector
from streamplan.importers.aten.call import AtenCall, Spelling
from streamplan.models.costs import Work


def _is_transposed(call: AtenCall) -> bool:
    return "transpose" in call.name or bool(call.number("transposed"))


def _positions(call: AtenCall, sides: Shape, window: Shape, strides: list[int]) -> Shape:
    """Return the sides of the result, for an input of these sides."""
    if call.arguments.get("padding") == "same":
        return sides
    axes = len(window)
    padding, dilation = call.per_axis("padding", axes, 0), call.per_axis("dilation", axes, 1)
    spans = [step * (size - 1) + 1 - 2 * pad for size, step, pad in zip(window, dilation, padding, strict=True)]
    steps = zip(sides, spans, strides, strict=True)
    if _is_transposed(call):
        return tuple((side - 1) * stride + span for side, span, stride in steps)
    return tuple((side - span + (stride - 1) * call.number("ceil")) // stride + 1 for side, span, stride in steps)


def _counted(call: AtenCall, result: Tensor, others: list[Tensor]) -> Work:
    image, weight = call["input"], call["weight"]
    narrow, wide = (image, result) if _is_transposed(call) else (result, image)
    channels = weight.shape[0]
    groups = wide.shape[1 - len(weight.shape)] // weight.shape[1]
    places = narrow.elements // channels
    return convolution(image, weight, [result, *others], places=places, channels=channels, groups=groups)


def _forward(call: AtenCall) -> Work:
    image, weight = call["input"], call["weight"]
    axes = len(weight.shape) - 2
    channels = weight.shape[1] * call.number("groups", 1) if _is_transposed(call) else weight.shape[0]
    sides = _positions(call, image.shape[-axes:], weight.shape[2:], call.per_axis("stride", axes, 1))
    result = call.result((*image.shape[: -axes - 1], channels, *sides), image.dtype)
    return _counted(call, result, call.tensors("bias", "added"))


def _backward(call: AtenCall) -> Work:
    """Count the gradients that are asked for. Each of the input's and the weight's costs one forward pass."""
    grad, (of_input, of_weight, *_) = call["grad"], call.numbers("mask") or (1, 1)
    if not of_input and not of_weight:
        return vector("reduce", [grad], [Tensor(grad.shape[1:2], grad.dtype)])
    return Work.total([_counted(call, grad, [])], of_input + of_weight)


def _pool(call: AtenCall) -> Work:
    image, axes = call["input"], int(call.name.partition("pool")[2][0])
    window = tuple(call.per_axis("window", axes, 1))
    sides = _positions(call, image.shape[-axes:], window, call.per_axis("stride", axes, 1))
    if not call.numbers("stride"):
        sides = _positions(call, image.shape[-axes:], window, list(window))
    result = Tensor((*image.shape[:-axes], *sides), image.dtype)
    indices = [Tensor(result.shape, "int64")] * call.name.endswith("indices")
    return pool([image], call.outputs or [result, *indices], math.prod(window))


def _resized(call: AtenCall) -> Work:
    """Count an op that gives the last axes of its input new sizes."""
    image, sides = call["input"], call.numbers("sides")
    result = call.result((*image.shape[: len(image.shape) - len(sides)], *sides), image.dtype)
    if "upsample" in call.name:
        return vector("resize", [image], [result])
    return vector("reduce" if set(sides) == {1} else "pool", [image], [result])


def _each_rank(names: str) -> str:
    return " ".join(names.replace("#", rank) for rank in "123")


_STEPS = "stride padding dilation"
SPELLINGS: tuple[Spelling, ...] = (
    (_each_rank("conv#d _convolution_mode"), f"input weight bias {_STEPS} groups", _forward),
    (_each_rank("conv_transpose#d"), "input weight bias stride padding _ groups dilation", _forward),
    ("convolution _convolution convolution_overrideable", f"input weight bias {_STEPS} transposed _ groups", _forward),
    ("cudnn_convolution", "input weight padding stride dilation groups", _forward),
    ("cudnn_convolution_transpose", "input weight padding _ stride dilation groups", _forward),
    ("cudnn_convolution_relu", f"input weight bias {_STEPS} groups", _forward),
    ("cudnn_convolution_add_relu", f"input weight added _ bias {_STEPS} groups", _forward),
    (
        "mkldnn_convolution miopen_convolution miopen_depthwise_convolution",
        "input weight bias padding stride dilation groups",
        _forward,
    ),
    (
        "_conv_depthwise2d conv_depthwise3d _slow_conv2d_forward thnn_conv2d slow_conv_dilated2d slow_conv_dilated3d",
        f"input weight _ bias {_STEPS}",
        _forward,
    ),
    ("convolution_backward", f"grad input weight _ {_STEPS} transposed _ groups mask", _backward),
    ("convolution_backward_overrideable", f"grad input weight {_STEPS} transposed _ groups mask", _backward),
    ("cudnn_convolution_backward", "input grad weight _ _ _ _ _ _ _ mask", _backward),
    (_each_rank("max_pool#d max_pool#d_with_indices"), f"input window {_STEPS} ceil", _pool),
    (_each_rank("avg_pool#d"), "input window stride padding ceil", _pool),
    (_each_rank("adaptive_avg_pool#d _adaptive_avg_pool#d adaptive_max_pool#d"), "input sides", _resized),
    (_each_rank("upsample_nearest#d _upsample_nearest_exact#d"), "input sides", _resized),
    ("upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d", "input sides", _resized),
)
