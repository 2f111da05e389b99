"""Builds LLaMA 7B, for a whole prompt at once or for one new token against the cache."""

from functools import partial

from streamplan.catalog.zoo.attention import attend, gated_feed_forward
from streamplan.catalog.zoo.builder import Activation, Builder
from streamplan.catalog.zoo.model import ZooModel

_WIDTH, _HEADS, _INNER, _VOCABULARY = 4096, 32, 11008, 32000


def _llama(net: Builder, batch: int, sequence: int, layers: int, *, decode: bool) -> None:
    x = net.embed("embeddings/words", (batch, 1 if decode else sequence), _VOCABULARY, _WIDTH)
    for layer in range(layers):
        with net.scope(f"layers.{layer}/attention"):
            x = net.each("add", "Add", x, _attention(net, net.rms_norm("norm", x), sequence))
        with net.scope(f"layers.{layer}/mlp"):
            x = net.each("add", "Add", x, gated_feed_forward(net, net.rms_norm("norm", x), _INNER))
    net.linear("head/lm_head", net.rms_norm("head/norm", x), _VOCABULARY, bias=False)


def _attention(net: Builder, x: Activation, cached: int) -> Activation:
    query, keys, values = (net.linear(f"{part}_proj", x, _WIDTH, bias=False) for part in "qkv")
    query, keys = net.each("q_rotary", "RotaryEmbedding", query), net.each("k_rotary", "RotaryEmbedding", keys)
    return net.linear("o_proj", attend(net, query, keys, values, _HEADS, cached), _WIDTH, bias=False)


_DIMS = {"batch": 1, "sequence": 512, "layers": 32}
MODELS = (
    ZooModel("llama-7b", "LLaMA 7B, prefill", partial(_llama, decode=False), _DIMS, ("llama-7b-prefill",)),
    ZooModel("llama-7b-decode", "LLaMA 7B, one decode step", partial(_llama, decode=True), _DIMS),
)
