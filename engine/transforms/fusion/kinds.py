"""Classifies ops for fusion by their types, as ONNX, GE, ATen and the zoo spell them."""

import re
from enum import Enum, auto
from functools import lru_cache

from streamplan.models.op import Op


class FusionKind(Enum):
    ELEMENTWISE = auto()
    DISPATCH = auto()
    COMBINE = auto()
    VIEW = auto()
    """It launches nothing, so a chain may pass through it."""
    OTHER = auto()


_ELEMENTWISE = re.compile(
    r"elementwise|eltwise|pointwise|(add|sub|mul|div)s?|subtract|multiply|divide|rsub|addn|addcmul|addcdiv|biasadd|axpy"
    r"|(real|floor|true)div(ide)?|divnonan|(floor|f)?mod|remainder|neg|abs|sign|reciprocal|pow(s|er)?|square|r?sqrt"
    r"|squareddifference|exp(2|m1)?|log(2|10|1p)?|erfc?|a?(sin|cos|tan)h?|floor|ceil|round|trunc|maximum|minimum|lerp"
    r"|(leaky|p|thresholded)?relu6?|[sc]?elu|(fast|quick|bias)?gelu|(swi|ge)glu|silu|mish|hardtanh|threshold"
    r"|(hard|h)?swish|(hard|h|log)?sigmoid|soft(plus|sign)|(hard|soft)?shrink|clip(byvalue)?|clamp(min|max)?"
    r"|where|maskedfill|cast(like)?|tocopy|(logical|bitwise)?(and|or|xor|not)|(not)?equal|(greater|less)((or)?equal)?"
    r"|eq|ne|[gl][te]|is(nan|inf)|(de)?quantizelinear|ascend(de|anti)?quant|dropoutdomask"
)
_SPELLED = frozenset({"Sum", "Max", "Min", "Mean", "Select", "SelectV2"})
"""Element-wise in ONNX or GE. In ATen's lower case they reduce or index."""
_DISPATCH = re.compile(r"(moe|expert|token)?(distribute)?dispatch|moeinitrouting(quant)?|moetokenpermute")
_COMBINE = re.compile(r"(moe|expert|token)?(distribute)?combine|moefinalizerouting|moetokenunpermute")
_VIEW = re.compile(r"reshape|(unsafe)?view|flatten|(un)?squeeze|expanddims|identity|alias|detach|dropout|contiguous")
_NAMESPACE = re.compile(r"^.*::?|^(torch\.)?(ops\.)?(aten|prims|npu|torch_npu|nn\.functional|torch)\.")


def kind_of(op: Op) -> FusionKind:
    kind = _kind_of_type(op.type or "")
    if not op.duration_ns:
        return (
            FusionKind.VIEW
            if kind in (FusionKind.VIEW, FusionKind.ELEMENTWISE) and not op.collective
            else FusionKind.OTHER
        )
    if kind is FusionKind.ELEMENTWISE and (op.collective or (op.work and op.work.kind in ("matrix", "communication"))):
        return FusionKind.OTHER
    return FusionKind.OTHER if kind is FusionKind.VIEW else kind


@lru_cache(maxsize=4096)
def _kind_of_type(written: str) -> FusionKind:
    bare = _NAMESPACE.sub("", written).partition(".")[0]
    name = re.sub(r"^(npu|aclnn)(inplace)?|v[0-9]$", "", re.sub(r"[^a-z0-9]", "", bare.casefold()))
    if bare in _SPELLED or _ELEMENTWISE.fullmatch(re.sub(r"(grad|backward)$", "", name)):
        return FusionKind.ELEMENTWISE
    patterns = (_DISPATCH, FusionKind.DISPATCH), (_COMBINE, FusionKind.COMBINE), (_VIEW, FusionKind.VIEW)
    return next((kind for pattern, kind in patterns if pattern.fullmatch(name)), FusionKind.OTHER)
