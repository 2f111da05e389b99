"""Finds a model's repeated layers from the scopes in its ops' names."""

import re
from collections.abc import Sequence

_SCOPE = re.compile(r"[^/.]+")
_NUMBERED = re.compile(
    r"(?:\w*?_)?(?:layers?|blocks?|blk|stages?|cells?|encoder|decoder|h|res|fire|inception|mixed|denseblock)_?\d+[a-z]?",
    re.IGNORECASE,
)


def layer_names(names: Sequence[str]) -> list[str | None]:
    """For each name, its start up to the outermost numbered scope; None for an op outside the layers.

    `layers.3/attn/qk` is in `layers.3`, `/encoder/layer.3/Add` in `/encoder/layer.3`, `model.layers.3.mlp` in
    `model.layers.3` and `bert/layer_3/add` in `bert/layer_3`. A stage of numbered blocks, as in `layer1.0.conv1` or
    `/layer1/layer1.0/conv1/Conv`, gives its blocks. A number that only tells ops apart, as in `add.3`, is no layer.
    """
    found = [_layer(name) for name in names]
    enclosing = {layer for layer, encloses in found if encloses}
    return [layer if layer in enclosing else None for layer, _ in found]


def _layer(name: str) -> tuple[str | None, bool]:
    """Return the name's numbered scope, and whether the name goes on below it."""
    end, stage = None, None
    for scope in _SCOPE.finditer(name):
        if scope[0].isdecimal():
            end = scope.end()
            break
        if stage is None and _NUMBERED.fullmatch(scope[0]):
            end, stage = scope.end(), scope[0]
        elif stage not in (None, scope[0]):
            break
    return (None, False) if end is None else (name[:end], end < len(name))
