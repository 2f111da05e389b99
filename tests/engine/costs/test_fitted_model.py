"""The fitted model of kernels and collectives, on chips whose constants make the right answer easy to work out."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamplan.catalog.presets import preset, preset_names
from streamplan.costs.ops import products, vectors
from streamplan.costs.ops.collectives import collective
from streamplan.costs.ops.families import FAMILIES
from streamplan.costs.ops.tensors import Tensor
from streamplan.costs.roofline import estimate
from streamplan.formats.hardware_json import hardware_from_json, hardware_to_json
from streamplan.models.channels import Channel
from streamplan.models.costs import CollectiveRates, FamilyRates, Roofline, Work
from streamplan.models.errors import InputError
from streamplan.models.hardware import Hardware, Link

RATES = Roofline(1, 1, 1, matrix_fixed_ns=50, vector_fixed_ns=20, matrix_types={"fp32": 0.25, "tf32": 0.5, "int8": 2})


def chip(rates=RATES, **families):
    return Hardware("chip", {"aic": 10, "aiv": 20}, roofline=replace(rates, families=families))


def gemm(m, n, k, dtype="fp16"):
    return products.matmul(Tensor((m, k), dtype), Tensor((k, n), dtype))


def unary(name, *shape):
    return vectors.named(name, [Tensor(shape, "fp16")], [Tensor(shape, "fp16")])


def ns(work, hardware):
    return estimate(work, hardware).duration_ns


@pytest.mark.parametrize(("sharpness", "body_ns"), [(1, 7000), (2, 5000)])
def test_the_limits_combine_in_a_smooth_maximum_after_the_fixed_cost(sharpness, body_ns):
    rates = FamilyRates(fixed=3, compute=2, memory=0.5, sharpness=sharpness)
    assert ns(Work("vector", 6_000_000, 2000), chip(vector=rates)) == pytest.approx(60 + body_ns, abs=1)


def test_a_family_has_its_own_row_or_else_its_kinds():
    hardware = chip(vector=FamilyRates(fixed=2), softmax=FamilyRates(fixed=5))
    assert [ns(Work("vector", family=family), hardware) for family in ("softmax", "norm", None)] == [100, 40, 40]


@pytest.mark.parametrize(
    ("family", "dtype", "slower"),
    [
        *[("matmul", dtype, 1) for dtype in ("fp16", "bf16", "fp8", None)],
        *[("matmul", "fp32", 4), ("matmul", "fp64", 4), ("matmul", "int8", 0.5), ("matmul", "int4", 0.5)],
        ("conv", "fp32", 2),
    ],
)
def test_a_type_has_its_own_rate_or_that_of_the_next_wider_one(family, dtype, slower):
    work = Work("matrix", 10**9, family=family, dtype=dtype)
    for hardware in (chip(), chip(matrix=FamilyRates())):
        assert ns(work, hardware) == pytest.approx(50 + slower * 10**6, abs=1)


def test_one_row_past_a_full_wave_costs_more_than_its_arithmetic():
    hardware = chip(replace(RATES, memory_gb_s=10**6), matrix=FamilyRates())
    assert ns(gemm(1281, 256, 64), hardware) > 1.15 * ns(gemm(1280, 256, 64), hardware)
    assert ns(gemm(1280, 256, 64), hardware) == pytest.approx(50 + 2 * 1280 * 256 * 64 / 1000, abs=2)


def test_the_cache_speeds_only_tensors_that_fit_and_are_not_flat():
    hardware = chip(replace(RATES, cache_bytes=10**6, cache_gb_s=4), vector=FamilyRates(fixed=1e-4, cached=1))
    per_byte = [ns(work, hardware) / work.moved_bytes for work in (unary("copy", *s) for s in SHAPES)]
    assert per_byte == pytest.approx([0.25, 1, 1], rel=0.01)


SHAPES = (100, 100), (10_000, 10_000), (10_000,)


def test_cores_follow_the_results_but_no_row_of_a_norm_is_cut():
    hardware = chip(replace(RATES, memory_gb_s=10**5, vector_fixed_ns=2000), vector=FamilyRates(core_elements=1000))
    works = unary("relu", 2, 3000), unary("layer_norm", 2, 3000), unary("relu", 100, 3000)
    assert [estimate(work, hardware).demand["aiv"] for work in works] == [6, 2, 20]


def test_a_kernel_compiled_for_few_cores_gets_only_their_share():
    work, hardware = Work("matrix", 10**9), chip(matrix=FamilyRates())
    assert estimate(replace(work, cores=2), hardware).demand == {"aic": 2}
    assert ns(replace(work, cores=2), hardware) == 50 + 5 * 10**6


def test_an_op_that_may_take_one_core_has_that_share_of_the_fitted_rate():
    hardware = chip(replace(RATES, max_cores_per_op=1), matrix=FamilyRates(compute=4))
    cost = estimate(Work("matrix", 10**9), hardware)
    assert (cost.duration_ns, cost.demand) == (pytest.approx(50 + 2.5 * 10**6, abs=1), {"aic": 1})


def machine(**fields):
    rates = replace(RATES, communication_fixed_ns=7, collectives={"communication": CollectiveRates()})
    return Hardware(**{"link": Link(2, 100), "roofline": rates, **fields})


@pytest.mark.parametrize(
    ("family", "ranks", "steps", "sent"),
    [
        ("all_reduce", 2, 2, 8000),
        ("all_reduce", 8, 14, 14_000),
        ("all_gather", 8, 7, 56_000),
        ("reduce_scatter", 4, 3, 6000),
        ("send", 8, 1, 8000),
    ],
)
def test_a_collective_is_a_ring(family, ranks, steps, sent):
    assert ns(collective(family, [Tensor((8000,), "int8")], ranks), machine()) == 7 + 100 * steps + sent // 2


def test_a_mesh_sends_to_all_peers_up_to_its_port_and_nodes_share_out_the_network():
    def moving_ns(ranks, **fields):
        work = collective("all_gather", [Tensor((8400,), "int8")], ranks)
        return (ns(work, machine(link=Link(2), **fields)) - 7) / (ranks - 1)

    port = [Channel("port", 10)]
    assert [moving_ns(ranks, channels=port) for ranks in (2, 4, 8)] == [4200, 1400, 840]
    assert moving_ns(8, channels=port, devices_per_node=4, links={(0, 4): Link(0.5)}) == 4200


@pytest.mark.parametrize("name", ["cuda-a100", "ascend-910b"])
def test_a_presets_constants_survive_its_file_and_follow_its_edits(name):
    hardware = preset(name)
    document = hardware_to_json(hardware)
    assert hardware_from_json(document, "h.json") == hardware
    document["roofline"]["memory_efficiency"] /= 2
    work = unary("relu", 10**5, 10**4)
    assert ns(work, hardware_from_json(document, "h.json")) == pytest.approx(2 * ns(work, hardware), rel=0.05)


@pytest.mark.parametrize("row", [{"sharpness": 1000}, {"cached": 2}, {"tiling": float("nan")}, {"speed": 1}])
def test_a_constant_out_of_range_is_named(row):
    document = hardware_to_json(chip())
    document["roofline"]["families"] = {"matmul": row}
    with pytest.raises(InputError, match=next(iter(row))):
        hardware_from_json(document, "h.json")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(preset_names()),
    st.sampled_from([name for name, family in FAMILIES.items() if family.kind != "none"]),
    st.lists(st.sampled_from([0, 1, 3, 64, 1000]), min_size=6, max_size=6),
    st.integers(0, 10**9),
)
def test_any_family_of_any_sizes_has_a_price_that_fits_each_preset(name, family, sizes, amount):
    row, hardware = FAMILIES[family], preset(name)
    cost = estimate(Work(row.kind, amount, amount, family=family, dims=sizes[: len(row.dims)], ranks=4), hardware)
    assert cost.duration_ns > 0
    assert all(1 <= units <= hardware.resources[pool] for pool, units in cost.demand.items())


def test_borrowed_constants_are_assumed_and_less_sure():
    own, borrowed = preset("ascend-910-9362"), preset("ascend-310p")
    assert own.roofline.families == borrowed.roofline.families
    assert [one.sources["roofline.families"].kind for one in (own, borrowed)] == ["measured by others", "assumed"]
    assert borrowed.roofline.error.kernel > own.roofline.error.kernel
