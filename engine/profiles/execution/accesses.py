"""Works out which storages a recorded call reads, writes and allocates."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from streamplan.profiles.execution.nodes import TensorRef, TraceNode

_ALLOCATES = re.compile(r"aten::(new_)?empty(_like|_strided|_permuted)?")
_RANDOM = re.compile(
    r"aten::_?(bernoulli|(native|fused)_dropout|uniform|(log_)?normal|rand(n|int|perm|om)?(_like)?|multinomial"
    r"|exponential|poisson|cauchy|geometric|standard_gamma|sample_dirichlet|binomial|rrelu_with_noise|cudnn_rnn)_?"
)
_SHAPE_ONLY = re.compile(r"aten::(record_stream|(new_)?empty\w*|new_(zeros|ones|full)|(zeros|ones|full|rand\w*)_like)")
_STATISTICS = {"running_mean", "running_var"}


class Access(NamedTuple):
    reads: list[TensorRef]
    writes: set[int]
    """Storages that existed before the call, and that it changes."""
    allocates: set[int]
    """Storages that begin a new life with the call. What was there before has been freed, and orders nothing."""
    is_random: bool


def access_of(call: TraceNode) -> Access:
    """Combine what a call and the calls below it touch. Those below reveal the tensors inside a subclass."""
    nodes = list(call.walk())
    is_random = any(_RANDOM.fullmatch(node.name) or "dropout_p" in _switched_on(node) for node in nodes)
    made = {storage for node in nodes if _allocates_results(node) for storage in _new_storages(node)}
    made -= {tensor.storage for tensors in call.arguments for tensor in tensors}
    if _SHAPE_ONLY.fullmatch(call.name):
        return Access([], set(), made, is_random)
    taken = (tensor for node in nodes for tensors in node.arguments for tensor in tensors)
    reads: dict[int, list[TensorRef]] = defaultdict(list)
    own = {tensor for tensors in call.arguments for tensor in tensors}
    for tensor in dict.fromkeys(taken):
        if tensor in own or not (tensor.storage in made or tensor.storage in reads):
            reads[tensor.storage].append(tensor)
    # A result that nothing is seen to allocate may be a buffer that the operator keeps.
    written = {storage for node in nodes for storage in _written(node)} | _new_storages(call)
    return Access([tensor for some in reads.values() for tensor in some], written - made, made, is_random)


def _allocates_results(node: TraceNode) -> bool:
    """Whether a result with a storage that no argument has is sure to be new. That of `set_` is not."""
    return node.name.startswith("aten::") and node.name != "aten::set_"


def _new_storages(node: TraceNode) -> set[int]:
    return {one.storage for one in node.outputs} - {one.storage for tensors in node.arguments for one in tensors}


def only_allocates(call: TraceNode) -> bool:
    return bool(_ALLOCATES.fullmatch(call.name))


def _written(node: TraceNode) -> set[int]:
    """Return the storages of the arguments that a call itself writes."""
    if not node.is_operator:
        return set()
    parameters = _parameters(node.schema)
    marked = {name for name, is_written in parameters if is_written}
    if not (marked or node.name.startswith("aten::")) and (
        node.name.endswith("_") or not node.schema or node.schema.endswith("-> ()")
    ):  # Older custom operators, and those of c10d, write in place without a mark in their schemas.
        return {tensor.storage for tensors in node.arguments for tensor in tensors}
    if _switched_on(node) & {"training", "use_input_stats"} or "_gather_stats" in node.name:
        marked |= _STATISTICS
    arguments = zip(parameters, node.arguments, strict=False)
    return {tensor.storage for (name, _), tensors in arguments if name in marked for tensor in tensors}


def _switched_on(node: TraceNode) -> set[str]:
    return {name for (name, _), is_on in zip(_parameters(node.schema), node.switches, strict=False) if is_on}


@lru_cache(maxsize=4096)
def _parameters(schema: str) -> tuple[tuple[str, bool], ...]:
    """List the name of each parameter in a schema, and whether it is marked as written, as `Tensor(a!) self` is."""
    listed = schema.partition("(")[2].rpartition(") ->")[0]
    plain = re.sub(r"\([^()]*\)|\[[^][]*\]|\"[^\"]*\"", lambda group: "!" * ("!" in group[0]), listed)
    parts = (part.partition("=")[0].strip() for part in plain.split(","))
    return tuple((part.rpartition(" ")[2], "!" in part) for part in parts if part not in ("", "*"))
