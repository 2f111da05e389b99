"""Builds the parts that transformers share. Activations are (batch, sequence, width)."""

from streamplan.catalog.zoo.builder import Activation, Builder


def attend(
    net: Builder, query: Activation, keys: Activation, values: Activation, heads: int, cached: int = 0
) -> Activation:
    """Add the two products and the softmax of attention.

    With `cached`, keys and values join a cache of that many positions, which the two products hold and read.
    """
    batch, sequence, width = query.shape
    positions = cached or keys.shape[1]
    held = batch * positions * width
    shape = (batch, heads, sequence, positions)
    flops, moved = 2 * query.size * positions, query.size + held + batch * heads * sequence * positions
    state = held if cached else 0
    scores = net.add("scores", "MatMul", [query, keys], shape, kind="matrix", flops=flops, state=state, moved=moved)
    inputs = [net.each("softmax", "Softmax", scores), values]
    return net.add("context", "MatMul", inputs, query.shape, kind="matrix", flops=flops, state=state, moved=moved)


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
    parameters, moved = max(positions, sequence) * width, 2 * x.size + sequence * width
    return net.add("positions", "Add", [x], x.shape, flops=x.size, parameters=parameters, moved=moved)
