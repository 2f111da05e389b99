"""Models a kernel's time and cores from its work and its family's fitted constants."""

import math
from functools import lru_cache
from typing import NamedTuple

from streamplan.costs.ops.tensors import BITS
from streamplan.models.costs import FamilyRates, Roofline, Work

_PRODUCTS = frozenset({"matmul", "batched_matmul", "conv", "depthwise_conv", "recurrent", "fused_matmul"})
_ROW_WISE = frozenset({"norm", "softmax", "reduce", "scan", "sort"})
_WHOLE_ROWS = frozenset({"norm", "softmax"})
_TILES = [(rows, columns) for rows in (16, 32, 64, 128, 256) for columns in (16, 32, 64, 128, 256)][:-1]
_TILE_EDGE = 48
"""Loading a tile's operands costs as much as this many more rows and columns of it, so small tiles are dear."""
_DEPTH = 4096
_MAX_ROW = 2**16
"""A longer row is shared among cores."""
_WIDER = {"fp4": "fp8", "fp8": "fp16", "bf16": "fp16", "int2": "int4", "int4": "int8", "tf32": "fp32", "fp64": "fp32"}
_WIDER |= {"int32": "fp32", "int64": "fp64", "complex64": "fp32", "complex128": "fp64"}
"""The type whose rate stands in for one that a chip does not list."""


class Terms(NamedTuple):
    """What the formula needs of one kernel on one chip, before any fitted constant."""

    fixed_ns: float
    spread: float
    """The square of its share of the pool."""
    compute_ns: float
    padding: float
    """The arithmetic of whole tiles in whole waves, over the useful arithmetic."""
    tiles: float
    """For each core."""
    memory_ns: float
    saving: float
    fill: float
    """Its bytes over the cache's."""
    depth: float
    unaligned: float
    """1 if its rows are no multiple of 16 bytes, and else 0."""


def row_of(work: Work) -> str:
    """Name the row of constants for a kernel. Ascend's AI CPU is so slow to start that its ops share one."""
    return work.pool if work.pool == "aicpu" else work.family or work.kind


def family_rates(work: Work, rates: Roofline) -> FamilyRates:
    return rates.families.get(row_of(work)) or rates.families.get(work.kind) or FamilyRates()


def fitting(terms: Terms, room: float) -> float:
    """Return how far the kernel's tensors fit in that share of the cache, from 1 down to 0."""
    return 1 / (1 + (terms.fill / room) ** 4)


def duration_ns(terms: Terms, rates: FamilyRates) -> float:
    """Add the fixed cost to a smooth maximum of three limits: arithmetic, memory traffic, and the longest sum.

    It uses only operators, so the fit can pass arrays for all the numbers.
    """
    compute = terms.compute_ns * terms.padding**rates.tiling / rates.compute + terms.tiles * rates.tile_ns
    memory = terms.memory_ns / rates.memory * (1 - terms.saving * rates.cached * fitting(terms, rates.room))
    serial = terms.depth * rates.depth_ns
    order = rates.sharpness
    body = (compute**order + memory**order + serial**order) ** (1 / order)
    slowed: float = body * rates.unaligned**terms.unaligned
    return terms.fixed_ns * rates.fixed + terms.spread * rates.spread_ns + slowed


def peak_tflops(work: Work, rates: Roofline) -> float:
    """Return the device's peak rate for the work's kind and element type."""
    is_matrix = work.kind == "matrix"
    types, dtype = rates.matrix_types if is_matrix else rates.vector_types, work.dtype
    if dtype == "fp32" and work.family == "conv":
        dtype = "tf32"  # Convolution libraries use it by default where the chip has it.
    while dtype and dtype not in types:
        dtype = _WIDER.get(dtype)
    return (rates.matrix_tflops if is_matrix else rates.vector_tflops) * types.get(dtype or "", 1)


def terms_of(work: Work, rates: Roofline, pool_size: int, cores: int) -> Terms:
    """Measure a kernel of that many cores. Under `max_cores_per_op` it has only that share of the rates."""
    shape, is_matrix = shape_of(work), work.kind == "matrix"
    share = min(1, (rates.max_cores_per_op or pool_size) / pool_size)
    pool_size = round(share * pool_size)
    if is_matrix:
        results = work.flops / 4 / shape.columns if work.family == "attention" and shape.columns else shape.results
        padding, tiles = _padding(*shape, pool_size), results / 128**2
    else:  # Only ops that work row by row care where a row ends.
        tiles = shape.rows / 16 if shape.depth else 0
        padding = math.ceil(shape.rows / pool_size) * pool_size / shape.rows if tiles else 1
    lengths = (shape.columns, shape.depth) if is_matrix else (shape.depth,)
    bits = 128 if work.family == "attention" else BITS.get(work.dtype or "", 16)
    memory_ns = work.moved_bytes / (share * rates.memory_gb_s * rates.memory_efficiency)
    return Terms(
        fixed_ns=rates.matrix_fixed_ns if is_matrix else rates.vector_fixed_ns,
        spread=(min(cores, pool_size) / pool_size) ** 2,
        compute_ns=work.flops / (share * peak_tflops(work, rates) * 1000 * rates.compute_efficiency),
        padding=padding,
        tiles=tiles / pool_size,
        memory_ns=memory_ns,
        saving=_cache_saving(work, rates),
        fill=min(1e6, work.moved_bytes / (rates.cache_bytes or 1)),
        depth=math.sqrt(shape.depth / _DEPTH) * (work.dims[0] if work.family == "recurrent" and work.dims else 1),
        unaligned=any(length > 1 and length * bits % 128 for length in lengths),
    )


def _cache_saving(work: Work, rates: Roofline) -> float:
    """Return the share of the memory's time that the cache could save. A flat tensor is a parameter, and is cold."""
    if not (rates.cache_bytes and rates.cache_gb_s) or (work.kind == "vector" and work.dims[:1] == (1,)):
        return 0
    return max(0, 1 - rates.memory_gb_s / rates.cache_gb_s)


class Shape(NamedTuple):
    """A kernel as `batch` grids of results, each of which sums `depth` terms. Zeros stand for unknown sizes."""

    batch: int = 0
    rows: int = 0
    columns: int = 0
    depth: int = 0

    @property
    def results(self) -> int:
        return self.batch * self.rows * self.columns


def shape_of(work: Work) -> Shape:
    match work.dims:
        case (batch, m, n, k) if work.family in _PRODUCTS:
            return Shape(1 if work.family == "recurrent" else batch, m, n, k)
        case (batch, heads, kv_heads, queries, keys, head_size) if work.family == "attention":
            return Shape(batch * kv_heads, queries * heads // max(1, kv_heads), head_size, keys)
        case (_, in_use, rows, n, k) if work.family == "experts":
            return Shape(in_use, -(-rows // max(1, in_use)), n, k)
        case (rows, length) if work.family in _ROW_WISE:
            parts = -(-length // _MAX_ROW)
            return Shape(1, rows * parts, min(length, _MAX_ROW), min(length, _MAX_ROW))
        case (rows, length) if work.kind == "vector":
            return Shape(1, rows, length)
    return Shape()


@lru_cache(maxsize=4096)
def _padding(batch: int, rows: int, columns: int, depth: int, pool_size: int) -> float:
    """Try each tile, with the sum whole or split in four, and return the least ratio of spent to useful arithmetic."""
    if not batch * rows * columns * depth:
        return 1.0
    spent = min(
        math.ceil(batch * parts * math.ceil(rows / high) * math.ceil(columns / wide) / pool_size)
        * (high * wide + _TILE_EDGE * (high + wide))
        * (16 * math.ceil(depth / parts / 16) + 256 * (parts > 1))
        for high, wide in _TILES
        for parts in (1, 4)
    )
    best_tile = 1 + _TILE_EDGE * (1 / 128 + 1 / 256)
    return spent * pool_size / best_tile / (batch * rows * columns * depth)


def cores_by_size(work: Work, core_elements: int) -> int:
    """Count the blocks into which a library would cut the kernel. Some families never cut a row."""
    shape = shape_of(work)
    rows = max(shape.rows, 128) if work.kind == "matrix" else shape.rows  # A thin product is cut by its columns.
    blocks = math.ceil((shape.batch * rows * shape.columns or work.moved_bytes / 4) / core_elements)
    return max(1, min(blocks, shape.rows) if work.family in _WHOLE_ROWS and shape.rows else blocks)
