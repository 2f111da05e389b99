"""Builds the parts that transformers share. Activations are (batch, sequence, width)."""

from streamplan.catalog.zoo.builder import Activation, Builder, half
from streamplan.costs.ops.products import product
from streamplan.costs.ops.vectors import named


def attend(
    net: Builder, query: Activation, keys: Activation, values: Activation, heads: int, cached: int = 0
) -> Activation:
    """Add the two products and the softmax of attention.

    With `cached`, keys and values join a cache of that many positions, which the two products hold and read.
    """
    batch, sequence, width = query.shape
    positions = cached or keys.shape[1]
    held, shape = half(batch, positions, width), (batch, heads, sequence, positions)
    state, size = held.elements if cached else 0, width // heads
    work = product((batch * heads, sequence, positions, size), query.tensor, held, [half(*shape)])
    scores = net.add("scores", "MatMul", [query, keys], shape, work, state=state)
    work = product((batch * heads, sequence, size, positions), scores.tensor, held, [query.tensor])
    return net.add(
        "context", "MatMul", [net.each("softmax", "Softmax", scores), values], query.shape, work, state=state
    )


def self_attention(net: Builder, x: Activation, heads: int) -> Activation:
    query, keys, values = (net.linear(f"{part}_proj", x, x.shape[-1]) for part in "qkv")
    return net.linear("o_proj", attend(net, query, keys, values, heads), x.shape[-1])


def feed_forward(net: Builder, x: Activation) -> Activation:
    width = x.shape[-1]
    return net.linear("down_proj", net.each("gelu", "Gelu", net.linear("up_proj", x, 4 * width)), width)


def gated_feed_forward(net: Builder, x: Activation, inner: int) -> Activation:
    gate = net.each("silu", "Swish", net.linear("gate_proj", x, inner, bias=False))
    gated = net.each("mul", "Mul", gate, net.linear("up_proj", x, inner, bias=False))
    return net.linear("down_proj", gated, x.shape[-1], bias=False)


def pre_norm_layers(net: Builder, x: Activation, layers: int, heads: int) -> Activation:
    for layer in range(layers):
        with net.scope(f"layers.{layer}/attention"):
            x = net.each("add", "Add", x, self_attention(net, net.layer_norm("norm", x), heads))
        with net.scope(f"layers.{layer}/mlp"):
            x = net.each("add", "Add", x, feed_forward(net, net.layer_norm("norm", x)))
    return x


def add_positions(net: Builder, x: Activation, positions: int) -> Activation:
    """Add a learned table of positions, which grows if the sequence is longer than the architecture's own."""
    _, sequence, width = x.shape
    work = named("Add", [x.tensor, half(sequence, width)], [x.tensor])
    return net.add("positions", "Add", [x], x.shape, work, parameters=max(positions, sequence) * width)
