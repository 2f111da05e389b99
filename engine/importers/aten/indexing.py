"""Maps ATen's lookups and updates, which touch some rows of a table."""

import math

from streamplan.costs.ops.tensors import Shape, Tensor, broadcast
from streamplan.costs.ops.vectors import gather, scatter, vector
from streamplan.importers.aten.call import AtenCall, Spelling
from streamplan.models.costs import Work


def _picked(call: AtenCall) -> Shape:
    """Return the shape of what the indices pick from the table. A mask may pick all that it covers."""
    table, indices = call["table"].shape, call.tensors("indices")
    match call.name:
        case "embedding":
            return *indices[0].shape, *table[1:]
        case "index_select" | "index_copy" | "index_add" | "index_fill" | "index_reduce":
            axis = call.number("axis") % max(1, len(table))
            return *table[:axis], indices[0].elements, *table[axis + 1 :]
    given = call.arguments.get("indices")
    if not isinstance(given, list | tuple):
        return indices[0].shape
    shapes, kept, axis = [], [], 0
    for index in given:
        is_mask = isinstance(index, Tensor) and index.dtype == "bool"
        if isinstance(index, Tensor):
            shapes.append((index.elements,) if is_mask else index.shape)
        else:
            kept.append(table[axis])
        axis += len(index.shape) if isinstance(index, Tensor) and is_mask else 1
    return *broadcast(shapes), *kept, *table[axis:]


def _gather(call: AtenCall) -> Work:
    table = call["table"]
    return gather(table, call.tensors("indices"), call.outputs or [Tensor(_picked(call), table.dtype)])


def _bags(call: AtenCall) -> Work:
    table, indices = call["table"], call["indices"]
    result = call.result((call["offsets"].elements, table.shape[-1]), table.dtype)
    return gather(table, [indices, call["offsets"]], [result], indices.elements * table.shape[-1])


def _scatter(call: AtenCall) -> Work:
    table, indices, values = call["table"], call.tensors("indices"), call.get("values")
    updates = Tensor(_picked(call) if indices else call["values"].shape, table.dtype)
    if (
        values
        and values.shape
        and any(index.dtype == "bool" for index in indices)
        and values.elements > table.shape[-1]
    ):
        updates = values
    adds = bool(call.number("accumulate")) or call.name.endswith(("add", "reduce"))
    return scatter([updates.part(values.elements if values else 0)], indices, adds=adds)


def _table_gradient(call: AtenCall) -> Work:
    """Count a lookup's dense gradient: a whole table of zeros, to which the rows are added."""
    grad, indices = call["grad"], call["indices"]
    table = call.result((call.number("rows", math.prod(grad.shape[:-1])), grad.shape[-1]), grad.dtype)
    rows = Tensor((indices.elements, grad.shape[-1]), grad.dtype).part(grad.elements)
    return Work.total([scatter([rows], [indices], adds=True), vector("fill", [], [table])])


def _slice_gradient(call: AtenCall) -> Work:
    return vector("copy", [call["grad"]], [call.result(tuple(call.numbers("sizes")), call["grad"].dtype)])


def _loss(call: AtenCall) -> Work:
    scores, target = call["scores"], call["target"]
    if call.name.endswith("backward"):
        return vector("fill", [target], [scores])
    return gather(scores, [target], [Tensor(target.shape, scores.dtype)])


SPELLINGS: tuple[Spelling, ...] = (
    ("embedding index _unsafe_index take take_along_dim", "table indices", _gather),
    ("index_select gather", "table axis indices", _gather),
    ("embedding_bag _embedding_bag _embedding_bag_forward_only", "table indices offsets", _bags),
    ("index_put _index_put_impl _unsafe_index_put put", "table indices values accumulate", _scatter),
    (
        "index_copy index_add index_fill index_reduce scatter scatter_add scatter_reduce",
        "table axis indices values",
        _scatter,
    ),
    ("slice_scatter select_scatter diagonal_scatter as_strided_scatter", "table values", _scatter),
    ("masked_scatter", "table indices values", _scatter),
    ("embedding_backward embedding_dense_backward", "grad indices rows", _table_gradient),
    ("_embedding_bag_backward", "grad indices _ _ _ _ rows", _table_gradient),
    ("_embedding_bag_dense_backward", "grad indices _ _ _ rows", _table_gradient),
    ("select_backward slice_backward diagonal_backward unfold_backward", "grad sizes", _slice_gradient),
    ("nll_loss nll_loss_forward nll_loss_nd nll_loss2d nll_loss2d_forward", "scores target", _loss),
    ("nll_loss_backward nll_loss2d_backward", "_ scores target", _loss),
)
