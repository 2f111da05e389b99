"""Checks that ONNX Runtime's profile belongs to a model, and builds the model's graph with its durations."""

from collections.abc import Mapping
from dataclasses import replace

from streamplan.importers.source import GraphSource
from streamplan.models.errors import InputError, listing, quote, warn
from streamplan.models.graph import Graph
from streamplan.profiles.device.join import MIN_MATCHED_SHARE
from streamplan.profiles.matching import Matching, match
from streamplan.profiles.onnx_runtime import RuntimeProfile

_SAVE = "set optimized_model_filepath in the session that is profiled, and give the model that it saves"
_MATRIX = ("Conv", "MatMul", "Gemm", "LSTM", "GRU", "RNN", "Attention", "Einsum")
_INSERTED = ("Cast", "Memcpy", "Reorder", "Transpose", "Reshape", "QuantizeLinear", "DequantizeLinear")
_MAX_PER_FUSION = 10
"""The most nodes that one kernel takes in, on average over a model."""
_MAX_PER_EXPANSION = 4
"""The most kernels that one node is expanded into, likewise."""


def measured_graph(
    source: GraphSource, dims: Mapping[str, int], profile: RuntimeProfile, where: str, force: bool = False
) -> Graph:
    """Build the source's graph with the durations of the profile at `where`, and no demands yet."""
    matching = match(source, profile.kernels)
    total_ns = sum(kernel.duration_ns for kernel in profile.kernels)
    matched_ns = sum(kernel.duration_ns for kernel in matching.kernels.values())
    percent = 100 * matched_ns // total_ns if total_ns else 100 * len(matching.kernels) // len(profile.kernels)
    if not force and (reason := _mismatch(source, matching, percent)):
        raise InputError(
            f"{where} is a profile of another model, or of this one optimised differently: {reason}; {_SAVE}"
        )
    graph = source.graph(dims, matching.kernels)
    if matching.strays:
        largest = [kernel.name for kernel in sorted(matching.strays, key=lambda kernel: -kernel.duration_ns)[:3]]
        warn(
            f"{where}: {percent}% of its time is matched, and the rest is left out: {len(matching.strays)} kernels "
            f"with no node in the model, such as {listing(largest)}; to match all, {_SAVE}"
        )
    return replace(graph, measured_on=profile.describe(f"{percent}%"))


def _mismatch(source: GraphSource, matching: Matching, percent: int) -> str | None:
    """Say why the profile cannot be this model's, or return None.

    Optimisers fuse and drop small nodes. They do not change a node's kind, nor add or lose many matrix products.
    """
    if len(matching.clashes) > len(matching.kernels) // 50:
        node, kernel = matching.clashes[0]
        return f"node {quote(node.name)} is a {quote(node.type)} in the model and a {quote(kernel.type)} in the profile"
    if percent < 100 * MIN_MATCHED_SHARE:
        return f"only {percent}% of its time belongs to nodes of the model"
    needed = [(at, node) for at, node in enumerate(source.nodes) if not node.foldable]
    unseen = [node for at, node in needed if at not in matching.kernels]
    strays = [kernel for kernel in matching.strays if not kernel.type.startswith(_INSERTED)]
    unseen_products = sum(_is_matrix(node.type) for node in unseen)
    stray_products = [kernel for kernel in strays if _is_matrix(kernel.type)]
    if len(stray_products) > unseen_products or len(strays) > _MAX_PER_EXPANSION * len(unseen):
        return f"it has kernels that the model cannot account for, such as {quote((stray_products or strays)[0].name)}"
    products = sum(_is_matrix(node.type) for _, node in needed)
    explained = sum(5 if "Attention" in kernel.type else 1 for kernel in stray_products)
    if unseen_products - explained > products // 5:
        return f"{unseen_products} of the model's {products} matrix products never ran"
    if len(needed) > _MAX_PER_FUSION * (len(matching.kernels) + len(strays)):
        return f"{len(unseen)} of the model's {len(needed)} nodes never ran"
    return None


def _is_matrix(op_type: str) -> bool:
    return any(part in op_type for part in _MATRIX)
