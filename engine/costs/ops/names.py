"""Finds the family of an op that needs no attributes, by the name that most formats share for it."""

import re
from functools import lru_cache
from typing import NamedTuple

from streamplan.costs.ops.families import FAMILIES, UNKNOWN

# In lower case, without underscores, versions, or marks of a backward op.
_NAMES = {
    "elementwise": """
        abs add adds addn addcdiv addcmul and axpy biasadd bitshift bitwiseand bitwiseleftshift bitwisenot bitwiseor
        bitwiserightshift bitwisexor ceil clamp clampmax clampmin clip clipbyvalue complex conjphysical copysign div
        divide divnonan dropout dropoutdomask biasdropout eq equal floor floordiv floordivide floormod fmax fmin fmod
        frac ge greater greaterequal greaterorequal gt hardshrink hardsigmoid hardswish hardtanh heaviside iand invert
        ior isclose isfinite isinf isnan isneginf isposinf le leakyrelu lerp less lessequal lessorequal logicaland
        logicalnot logicalor logicalxor lshift lt maskedfill maskedscale maximum minimum mod mul muls multiply nantonum
        ne neg negative not notequal or pow power prelu realdiv reciprocal relu relu6 remainder round rshift rsqrt rsub
        sgn shrink sign signbit softshrink softsign sqrt square squareddifference sub subtract threshold
        thresholdedrelu tril trilu triu truedivide trunc where xor mseloss l1loss smoothl1loss huberloss
        fakequantizepertensoraffine fakequantizeperchannelaffine onehot scale affine
        angle deg2rad frexp gcd lcm ldexp nextafter positive rad2deg rrelu
    """,
    "activation": """
        acos acosh asin asinh atan atan2 atanh biasgelu biassplitgelu celu cos cosh digamma elu erf erfc erfinv exp exp2
        expm1 fastgelu geglu gelu glu lgamma log log10 log1p log2 logaddexp logit logsigmoid mish polar quickgelu selu
        sigmoid silu siluandmul sin sinc sinh softplus swiglu swish tan tanh xlogy binarycrossentropy
        floatpower hypot i0 igamma igammac logaddexp2 mvlgamma polygamma
        binarycrossentropywithlogits sigmoidcrossentropywithlogits kldiv
    """,
    "rotary": "applyrotaryposemb interleaverope rope rotaryembedding rotarymul rotarypositionembedding",
    "cast": """
        cast castlike tocopy to typeas quantize dequantize quantizelinear dequantizelinear dynamicquantizelinear
        quantizepertensor dequantizepertensor quantizeperchannel dequantizeperchannel dynamicquant ascendquant
        ascenddequant ascendantiquant
    """,
    "copy": """
        broadcastto cat clone col2im concat constantpadnd contiguous copy expand flip im2col liftfreshcopy memcpy
        memcpyasync mirrorpad pack pad reflectionpad repeat repeatinterleave replicationpad reverse reversesequence roll
        split splitv stack hstack vstack tensormove tile unpack diagembed diag blockdiag centercroppad
    """,
    "fill": """
        arange constantofshape eye eyelike fill fills full fulllike linspace memset newfull newones newzeros ones
        oneslike range scalartensor zero zeros zeroslike trilindices triuindices blackmanwindow hammingwindow hannwindow
    """,
    "transpose": """
        channelshuffle depthtospace permute pixelshuffle pixelunshuffle reorderinput reorderoutput spacetodepth
        transdata transpose
    """,
    "softmax": """
        biassoftmax crossentropyloss hardmax logsoftmax maskedsoftmax safesoftmax scaledmaskedsoftmax softmax
        softmaxcrossentropyloss softmaxcrossentropywithlogits
    """,
    "norm": """
        addlayernorm addrmsnorm batchnorm batchnormlegit batchnormlegitfunctional batchnormlegitnotraining
        batchnormimplindex batchnormnoupdate batchnormwithupdate bninfer bntrainingupdate groupnorm instancenorm
        layernorm lpnorm lrn meanvariancenorm rmsnorm simplifiedlayernorm skipgroupnorm skiplayernorm
        skipsimplifiedlayernorm weightnorm weightnorminterface
    """,
    "reduce": """
        all amax amin aminmax any argmax argmin argmaxwithvalue bntrainingreduce countnonzero cosinesimilarity
        globalaveragepool globallppool globalmaxpool linalgnorm linalgvectornorm logsumexp max mean min nanmean nansum
        norm prod reduceall reduceany reducel1 reducel2 reducelogsum reducelogsumexp reducemax reducemean reducemin
        reduceprod reducesum reducesumsquare std stdmean sum trace var varmean
    """,
    "scan": """
        bincount bucketize compress cummax cummin cumprod cumsum diff histc isin logcumsumexp maskedselect nonzero
        nonzerostatic searchsorted uniqueconsecutive
    """,
    "sort": "argsort kthvalue median mode moegatingtopk nms nonmaxsuppression sort topk unique unique2 uniquedim",
    "pool": """
        adaptiveavgpool adaptivemaxpool averagepool avgpool lppool maxpool maxpoolwithargmax maxpoolwithindices
        maxunpool pooling
    """,
    "resize": """
        affinegrid affinegridgenerator gridsample gridsampler maxroipool resize resizebilinear resizenearestneighbor
        roialign roipool upsample upsamplebicubic upsamplebilinear upsamplelinear upsamplenearest upsamplenearestexact
        upsampletrilinear
    """,
    "gather": """
        embedding gather gatherblockquantized gatherelements gathernd index indexselect slice stridedslice take
        takealongdim unsafeindex
    """,
    "optimizer": "adagrad adam adamw applyadam applyadamw applymomentum momentum sgd",
    "random": """
        bernoulli dropoutgenmask exponential multinomial normal rand randint randintlike randlike randn randnlike
        random randomnormal randomnormallike randomuniform randomuniformlike randperm uniform
    """,
}
# Readers count these from their attributes. Where only an op's type is known, the first that it contains counts.
_PARTS = {"attention": "attention", "groupedm": "experts", "matmul": "matmul", "gemm": "matmul", "einsum": "matmul"}
_PARTS |= {"convert": "cast", "conv": "conv", "lstm": "recurrent", "gru": "recurrent", "rnn": "recurrent"}
_UNCOUNTED = dict.fromkeys(("linear", "dense", "fullyconnected", "mm", "addmm", "bmm", "baddbmm"), "matmul")
_UNCOUNTED |= dict.fromkeys(("identity", "reshape", "view", "flatten", "squeeze", "unsqueeze", "t"), "view")
_UNCOUNTED |= dict.fromkeys(("shape", "size"), "shape")
_FAMILY = {name: family for family, names in _NAMES.items() for name in names.split()}
# Where an op's FLOPs for each element are not its family's. The first match counts.
_FLOPS_EACH = (("batchnorm", 2), ("bninfer", 2), ("gelu", 8), ("silu", 5), ("swi", 5))
_BACKWARD = re.compile(r"(backward(data)?|grad)$")
_DECORATIONS = re.compile(r"^(native|cudnn|miopen|fused|foreach|special|inplace)|(\dd(aa)?|v\d+|forward)$|\dd(?=with)")


class Row(NamedTuple):
    family: str
    flops_each: int
    is_backward: bool = False


@lru_cache(maxsize=4096)
def row_named(name: str) -> Row:
    """Look up a name such as `LayerNormalization`, `native_layer_norm_backward` or `LayerNormGradV3`."""
    word, is_backward = re.sub(r"[^a-z0-9]", "", name.lower()).replace("normalization", "norm"), False
    while word not in _FAMILY:
        shorter = _DECORATIONS.sub("", word, count=1)
        if shorter == word:
            shorter, is_backward = _BACKWARD.sub("", word), True
        if shorter == word:
            return Row(UNKNOWN, 1)
        word = shorter
    family = _FAMILY[word]
    each = next((flops for part, flops in _FLOPS_EACH if part in word), FAMILIES[family].flops_each)
    return Row(family, each * (2 if is_backward else 1), is_backward)


@lru_cache(maxsize=4096)
def word_of(op_type: str) -> str:
    """Reduce a type such as `aten.add_.Tensor`, `aten::add` or `AddV2` to its word, `add`."""
    scopes = op_type.lower().rpartition("::")[2].split(".")
    word = scopes[1] if scopes[0] in ("aten", "prims") and scopes[1:] else scopes[-1]
    return re.sub(r"[^a-z0-9]|v[0-9]$", "", word)


@lru_cache(maxsize=4096)
def family_named(op_type: str) -> str:
    """Return the family of an op of which only the type is known."""
    word = word_of(op_type)
    if (family := _UNCOUNTED.get(word) or row_named(word).family) != UNKNOWN:
        return family
    return next((family for part, family in _PARTS.items() if part in word), UNKNOWN)
