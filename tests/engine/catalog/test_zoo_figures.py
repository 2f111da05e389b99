"""The generated graphs against published figures, whose sources the manual gives, and against hand formulas."""

from itertools import pairwise

import pytest

from streamplan import load_graph
from streamplan.catalog.zoo.totals import matrix_flops, parameters

MULTIPLY_ADD = 2
PUBLISHED = [
    ("resnet50", {}, 25_557_032, 4.089e9 * MULTIPLY_ADD),
    ("inception-v3", {}, 23.83e6, 5.73e9 * MULTIPLY_ADD),
    ("nasnet-mobile", {}, 5.3e6, 564e6 * MULTIPLY_ADD),
    ("bert-base", {"sequence": 128}, 109e6, 22.5e9),
    ("vit-base", {}, 86_567_656, 17.56e9 * MULTIPLY_ADD),
    ("gpt2", {"sequence": 1024}, 124_337_664, 291_648_307_200),
    ("clip", {}, 151.28e6, 14.78e9),
    ("llama-7b", {"sequence": 128}, 6_738_415_616, 1700.06e9),
]


def zoo(name, **dims):
    return load_graph(f"zoo:{name}", dims=dims)


def dense(*widths):
    """The multiply-adds for one sample, and the biases, of a stack of dense layers."""
    return sum(a * b for a, b in pairwise(widths)), sum(widths[1:])


@pytest.mark.parametrize(("name", "dims", "size", "flops"), PUBLISHED, ids=[row[0] for row in PUBLISHED])
def test_parameters_are_within_2_and_flops_within_5_percent_of_those_published(name, dims, size, flops):
    graph = zoo(name, **dims)
    assert parameters(graph) == pytest.approx(size, rel=0.02)
    assert matrix_flops(graph) == pytest.approx(flops, rel=0.05)


def test_a_decode_step_uses_each_matrix_once_a_sample_and_reads_the_whole_cache():
    graph = zoo("llama-7b-decode", batch=3, sequence=2000)
    matrices = 32 * (4 * 4096**2 + 3 * 4096 * 11008) + 4096 * 32000
    cache = 2 * 32 * 3 * 2000 * 4096
    assert parameters(graph) == 6_738_415_616
    assert matrix_flops(graph) == 2 * (3 * matrices + cache)
    assert sum(op.work.moved_bytes for op in graph.ops) == pytest.approx(2 * (matrices + cache), rel=0.01)


@pytest.mark.parametrize("name", ["llama-7b", "llama-7b-decode"])
def test_the_cache_holds_half_a_mebibyte_a_token(name):
    assert sum(op.state_bytes for op in zoo(name, batch=2, sequence=100).ops) == 200 * 2**19


def test_gpt2_ties_its_embedding_to_its_head():
    tied = {op.name: dict(op.weights) for op in zoo("gpt2", layers=1).ops if op.weights}
    table = {"token_embedding": 50257 * 768 * 2}
    assert tied == {"embeddings/words": table, "head/lm_head": table}


@pytest.mark.parametrize(("tokens", "experts", "shared"), [(512, 64, 2), (101, 7, 0), (1, 64, 1), (9, 2, 1)])
def test_each_token_pays_for_its_active_and_shared_experts_alone(tokens, experts, shared):
    graph = zoo("moe", sequence=tokens, experts=experts, shared=shared)
    expert, active = 3 * 2048 * 1408, min(6, experts)
    assert parameters(graph) == (experts + shared) * expert + 2048 * experts + 2048
    assert matrix_flops(graph) == 2 * tokens * ((active + shared) * expert + 2048 * experts)
    sent = {edge.tensor: edge.size_bytes for edge in graph.edges if edge.source == "layers.0/dispatch"}
    assert (len(sent), sum(sent.values())) == (experts, tokens * active * 2048 * 2)


def test_an_expert_without_tokens_takes_no_time():
    graph = zoo("moe", sequence=1)
    assert sum(op.duration_ns > 0 for op in graph.ops if "/experts." in op.name and "up_proj" in op.name) == 6


def test_dlrm_matches_a_hand_count():
    bottom, top = dense(13, 512, 256, 64, 16), dense(16 + 27 * 26 // 2, 512, 256, 1)
    graph = zoo("dlrm")
    assert parameters(graph) == 33_762_577 * 16 + sum(bottom) + sum(top)
    assert matrix_flops(graph) == 2 * 128 * (bottom[0] + 27 * 27 * 16 + top[0])


def test_the_multi_tower_model_matches_a_hand_count():
    expert, tower, gate = dense(24 * 32, 512, 256), dense(256, 128, 64, 1), 24 * 32 * 8
    graph = zoo("multi-tower")
    assert parameters(graph) == 24 * 100_000 * 32 + 8 * sum(expert) + 4 * (gate + sum(tower))
    assert matrix_flops(graph) == 2 * 256 * (8 * expert[0] + 4 * (gate + 8 * 256 + tower[0]))


@pytest.mark.parametrize("name", ["resnet50", "inception-v3", "nasnet-mobile", "bert-base", "vit-base", "llama-7b"])
def test_a_batch_multiplies_the_work_and_leaves_the_parameters(name):
    one, three = zoo(name), zoo(name, batch=3)
    assert (matrix_flops(three), parameters(three)) == (3 * matrix_flops(one), parameters(one))
