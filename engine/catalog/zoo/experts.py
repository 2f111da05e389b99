"""Builds mixture-of-experts layers with the dimensions of DeepSeek's MoE model."""

from streamplan.catalog.zoo.attention import gated_feed_forward
from streamplan.catalog.zoo.builder import MAX_OPS, Activation, Builder, half
from streamplan.catalog.zoo.model import ZooModel
from streamplan.costs.ops.collectives import collective
from streamplan.costs.ops.vectors import vector
from streamplan.models.errors import InputError

_WIDTH, _INNER = 2048, 1408
_OPS_AN_EXPERT = 5
_OTHER_OPS = 12


def _moe(net: Builder, batch: int, sequence: int, layers: int, experts: int, active: int, shared: int) -> None:
    if layers * (experts * _OPS_AN_EXPERT + _OTHER_OPS) > MAX_OPS:
        raise InputError(f"{layers} layers of {experts} experts make over {MAX_OPS} ops; give fewer of either")
    x = Activation((batch * sequence, _WIDTH))
    for layer in range(layers):
        with net.scope(f"layers.{layer}"):
            normed = net.rms_norm("norm", x)
            parts = [x, _routed(net, normed, experts, min(active, experts))]
            if shared:
                with net.scope("shared_experts"):
                    parts.append(gated_feed_forward(net, normed, shared * _INNER))
            x = net.add(
                "add", "Sum", parts, x.shape, vector("elementwise", [part.tensor for part in parts], [x.tensor])
            )


def _routed(net: Builder, x: Activation, experts: int, active: int) -> Activation:
    """Add a router and its experts, with tokens spread evenly.

    An expert with none keeps its weights and launches nothing.
    """
    tokens = x.shape[0]
    with net.scope("router"):
        scores = net.each("softmax", "Softmax", net.linear("gate", x, experts, bias=False))
        chosen = net.add("top_k", "TopK", [scores], (tokens, active))
    sent = active * x.size
    exchange = collective("all_to_all", [half(sent)])
    dispatch = net.add("dispatch", "MoeDispatch", [x, chosen], (sent,), exchange)
    results = []
    for expert in range(experts):
        load = (tokens * active + experts - 1 - expert) // experts
        share = Activation((load, _WIDTH), dispatch.source, f"{dispatch.source}:{expert}")
        with net.scope(f"experts.{expert}"):
            results.append(gated_feed_forward(net, share, _INNER))
    return net.add("combine", "MoeCombine", [*results, chosen], x.shape, exchange)


MODELS = (
    ZooModel(
        "moe",
        "Routed and shared experts",
        _moe,
        {"batch": 1, "sequence": 512, "layers": 1, "experts": 64, "active": 6, "shared": 2},
        ("mixture-of-experts",),
    ),
)
