"""Picks the rule for each Ascend op type, and counts the ops that run on the vector cores."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from streamplan.costs.ops import vectors
from streamplan.costs.ops.collectives import collective, collective_named, with_collective
from streamplan.costs.ops.families import UNKNOWN
from streamplan.costs.ops.names import row_named
from streamplan.importers import collectives
from streamplan.importers.ascend import products
from streamplan.importers.ascend.attention import USUAL_HEAD_SIZE, fused_attention
from streamplan.importers.ascend.calls import Call, Operand
from streamplan.models.costs import Work

TABLE_RATIO = 16
"""A tensor this many times the size of an op's first input and results is a table, of which it uses some rows."""
_Rule = Callable[[Call], Work | None]

# The family of a type that the table does not list, by a word in its name. The first match counts.
_WORDS = (
    ("adam|momentum|lamb|lars|ftrl|rmsprop|adagrad|adadelta|sgd|applygradient", "optimizer"),
    ("genbitmask|genmask|random", "random"),
    ("softmax|crossentropy", "softmax"),
    ("segment", "scatter"),
    ("topk|sort", "sort"),
    ("pool", "pool"),
    ("lpnorm|reduce|argm(ax|in)|biasaddgrad|squaresum|nllloss$", "reduce"),
    ("norm|^bn|dynamic(mx|block)?quant", "norm"),
    ("rope|rotary", "rotary"),
    ("glu|gelu|silu|swish|sigmoid|tanh|softplus|dequant.+quant", "activation"),
    ("resize|upsample|interp", "resize"),
    ("cumsum|causalconv", "scan"),
    ("quant|cast$|aipp", "cast"),
    ("transpose|transdata", "transpose"),
    ("moe(init|finalize|token|re)|permute", "gather"),
    ("concat|split|^pad|tile|pack|assign$|scatter|identity|copy|broadcastto|repeat", "copy"),
    ("memset|atomicaddrclean|nlllossgrad", "fill"),
    ("select|relu|pow|mul|add|sub|div|clip|mask|logical|index(check)?$|bufferfusion|eltwise", "elementwise"),
)


def work_of(call: Call) -> Work | None:
    """Count a call's work. Return None if it lists too few tensors for that."""
    if not (call.inputs or call.outputs) or (is_product(call.type) and not (call.inputs and call.outputs)):
        return None
    if collectives.only_communicates(call.type):
        return collective(collective_named(call.type), call.inputs or call.outputs)
    rule = _rule_for(call.type)
    work = (rule(call) if rule and call.inputs and (call.outputs or rule is _update) else None) or _by_name(call)
    if collectives.is_collective(call.type) and call.inputs and work.family != "dispatch":
        family = collective_named(call.type)
        sent = call.outputs if family in ("all_reduce", "reduce_scatter") else call.inputs
        return with_collective(work, family, sent[:1])
    return work


def on_ai_cpu(work: Work) -> Work:
    return replace(work, kind="vector", cores=1, pool="aicpu")


def is_product(op_type: str) -> bool:
    """Whether the type is a matrix product, a convolution or an attention."""
    return _rule_for(op_type) in (products.matmul, products.grouped_matmul, products.convolution, fused_attention)


@lru_cache(maxsize=4096)
def _rule_for(op_type: str) -> _Rule | None:
    rules: Sequence[tuple[str, _Rule]] = (
        ("grouped_?mat_?mul|gmm|^ffn|dispatchffn", products.grouped_matmul),
        ("moedistribute", _dispatch),
        ("deltarule|kda", _linear_attention),
        ("mat_?mul|gemm(?!a)|fullyconnection", products.matmul),
        ("prolog|mlapreprocess|compressor", _projections),
        ("(?<!causal)conv(olution|[123]d)|dbndw", products.convolution),
        ("attention(?!update)|attn(?!res)|flashmla|^(ring)?mla|indexer", fused_attention),
        ("cacheload|gather|^index(select|v\\d)?$|embedding(lookup|bag)?(v\\d)?$(?<!positionembedding)", _lookup),
        ("slice(?!.*(grad|assign))|asstrided", _slice),
        ("cache|(?<!tensor)scatter(?!nd$)|indexput|index(add|copy|fill)|viewcopy|sliceassign", _update),
    )
    word = op_type.lower()
    if row_named(op_type).family == "rotary" or ("rope" in word and "cache" not in word):
        return None
    return next((rule for pattern, rule in rules if re.search(pattern, word)), None)


def _lookup(call: Call) -> Work:
    if "cache" in call.type.lower():
        return vectors.vector("gather", call.outputs, call.outputs)
    return vectors.gather(call.inputs[0], call.inputs[1:], call.outputs)


def _slice(call: Call) -> Work:
    return replace(vectors.gather(call.inputs[0], (), call.outputs), family="slice")


def _update(call: Call) -> Work | None:
    """Count an update of rows in place. A cache's kernel takes the new rows first, and any other takes the table."""
    first = call.inputs[0]
    if "cache" in call.type.lower():
        rest = [one for one in call.inputs if one.elements <= first.elements]
        updates = [one for one in rest if one.dtype == first.dtype and one.shape[:1] == first.shape[:1]]
    else:
        rest = list(call.inputs[1:])
        updates = sorted(rest, key=lambda one: (one.dtype == first.dtype, one.elements))[-1:]
    if not updates:
        return None
    indices = [one for one in rest if one not in updates]
    if indices and len(updates[0].shape) == 1:  # Some versions list them flat. There is a row for each index.
        rows = indices[0].elements
        updates = [replace(one, shape=(rows, one.elements // rows)) if one.elements > rows else one for one in updates]
    work = vectors.scatter(updates, indices, adds="Add" in call.type)
    return replace(work, family="cache_update") if "cache" in call.type.lower() else work


def _dispatch(call: Call) -> Work:
    """Count the exchange of tokens with the experts' ranks. Its buffer has room for more than this rank's tokens."""
    tokens = call.outputs[0] if "Combine" in call.type else call.inputs[0]
    routes = next((one for one in call.inputs if one.is_index and len(one.shape) == 2), None)
    copies = Operand((*(routes.shape if routes else tokens.matrices[:-1]), tokens.matrices[-1]), tokens.dtype)
    return with_collective(vectors.vector("dispatch", [tokens], [copies]), "all_to_all", [copies])


def _linear_attention(call: Call) -> Work:
    """Count a layer that keeps a matrix for each head, which each token decays, updates and reads."""
    state = Operand((call.outputs[0].elements, USUAL_HEAD_SIZE), "fp32")
    inputs, outputs = ([one for one in side if one.elements <= state.elements] for side in (call.inputs, call.outputs))
    is_chunked = "chunk" in call.type.lower()  # It keeps the matrix on the cores from token to token.
    work = vectors.vector("scan", inputs, outputs if is_chunked else [*outputs, state, state])
    return replace(work, flops=6 * state.elements)


def _projections(call: Call) -> Work | None:
    return products.projections(_with_rows_in_use(call, among=[one.shape for one in call.outputs]))


def _by_name(call: Call) -> Work:
    family = row_named(call.type.removesuffix("D")).family
    if listed := family != UNKNOWN:
        listed = "DynamicQuant" not in call.type  # It finds each row's range, as a norm does.
    if not listed:
        word = call.type.lower()
        family = next((family for pattern, family in _WORDS if re.search(pattern, word)), UNKNOWN)
    if family == UNKNOWN and call.on_cube and (work := _projections(call)):
        return work
    if family in (UNKNOWN, "rotary", "scan"):
        call = _with_rows_in_use(call)
    inputs, outputs = call.inputs, call.outputs
    if family == "fill":  # One with no results clears a few words for the next kernel, and lists that one's tensors.
        inputs, outputs = (), outputs or [Operand(())]
    if family == "pool":  # The mask of the maxima is listed with its whole window, but has a bit for each element.
        inputs = [one for one in inputs if one.dtype != "int16"]
    if family == "optimizer" and not outputs:  # It updates in place all that is as large as the gradient.
        outputs = [one for one in inputs if one.shape == inputs[0].shape][1:]
    if listed:
        return vectors.named(call.type.removesuffix("D"), inputs, outputs)
    return vectors.vector(family, inputs, outputs)


def _with_rows_in_use(call: Call, among: Sequence[tuple[int, ...]] | None = None) -> Call:
    """Cut each table or pool of states down to a row for each token. `among` has the shapes that may be one."""
    if not call.inputs:
        return call
    first = call.inputs[0]
    given = {one.shape for one in call.inputs}
    usual = max(first.elements, *(one.elements for one in call.outputs if one.shape not in given), 1)
    tables = {shape for shape in given if math.prod(shape) > TABLE_RATIO * usual}
    tables = tables if among is None else tables.intersection(among)
    tokens = next((size for size in first.matrices[:-1] if size > 1), 1)

    def cut(one: Operand) -> Operand:
        if one.shape not in tables:
            return one
        shape = (min(tokens, one.shape[0]), *one.shape[1:]) if len(one.shape) > 1 else first.shape
        return replace(one, shape=shape, touched=math.prod(shape))

    return call._replace(inputs=list(map(cut, call.inputs)), outputs=list(map(cut, call.outputs)))
