"""Builds BERT, GPT-2, ViT and CLIP."""

from streamplan.catalog.zoo.attention import add_positions, feed_forward, pre_norm_layers, self_attention
from streamplan.catalog.zoo.builder import Activation, Builder
from streamplan.catalog.zoo.convolution import conv
from streamplan.catalog.zoo.model import ZooModel

_WIDTH, _HEADS = 768, 12


def _bert(net: Builder, batch: int, sequence: int, layers: int) -> None:
    with net.scope("embeddings"):
        words = net.embed("words", (batch, sequence), 30522, _WIDTH)
        x = net.each("add", "Add", words, net.embed("segments", (batch, sequence), 2, _WIDTH))
        x = net.layer_norm("norm", add_positions(net, x, 512))
    for layer in range(layers):
        with net.scope(f"layers.{layer}/attention"):
            x = net.layer_norm("norm", net.each("add", "Add", x, self_attention(net, x, _HEADS)))
        with net.scope(f"layers.{layer}/mlp"):
            x = net.layer_norm("norm", net.each("add", "Add", x, feed_forward(net, x)))
    net.mlp("pooler", net.pick("pooler/first", x), [_WIDTH], "Tanh")


def _gpt2(net: Builder, batch: int, sequence: int, layers: int) -> None:
    vocabulary, table = 50257, "token_embedding"
    with net.scope("embeddings"):
        x = add_positions(net, net.embed("words", (batch, sequence), vocabulary, _WIDTH, tied=table), 1024)
    x = pre_norm_layers(net, x, layers, _HEADS)
    net.linear("head/lm_head", net.layer_norm("head/norm", x), vocabulary, bias=False, tied=table)


def _patches(net: Builder, batch: int, image: int, patch: int, *, bias: bool) -> Activation:
    with net.scope("embeddings"):
        x = conv(
            net, "patches", Activation((batch, image, image, 3)), _WIDTH, patch, patch, padded=False, per_channel=bias
        )
        tokens = x.shape[1] * x.shape[2] + 1
        x = net.add("class_token", "Concat", [x], (batch, tokens, _WIDTH), parameters=_WIDTH)
        return add_positions(net, x, tokens)


def _vit(net: Builder, batch: int, image: int, layers: int) -> None:
    x = pre_norm_layers(net, _patches(net, batch, image, 16, bias=True), layers, _HEADS)
    with net.scope("head"):
        net.linear("fc", net.layer_norm("norm", net.pick("pick", x)), 1000)


def _clip(net: Builder, batch: int, image: int, sequence: int, layers: int) -> None:
    with net.scope("vision"):
        x = net.layer_norm("embeddings/norm", _patches(net, batch, image, 32, bias=False))
        images = _joint_space(net, pre_norm_layers(net, x, layers, _HEADS))
    with net.scope("text"):
        with net.scope("embeddings"):
            x = add_positions(net, net.embed("words", (batch, sequence), 49408, 512), 77)
        texts = _joint_space(net, pre_norm_layers(net, x, layers, 8))
    net.each("head/scale", "Mul", net.matmul("head/similarity", images, texts, batch), parameters=1)


def _joint_space(net: Builder, x: Activation) -> Activation:
    with net.scope("head"):
        x = net.linear("projection", net.layer_norm("norm", net.pick("pick", x)), 512, bias=False)
        return net.each("unit", "LpNormalization", x)


MODELS = (
    ZooModel(
        "bert-base", "BERT base", _bert, {"batch": 1, "sequence": 128, "layers": 12}, ("bert", "bert-base-uncased")
    ),
    ZooModel("vit-base", "ViT-B/16", _vit, {"batch": 1, "image": 224, "layers": 12}, ("vit", "vit-b-16")),
    ZooModel("gpt2", "GPT-2 small", _gpt2, {"batch": 1, "sequence": 1024, "layers": 12}, ("gpt2-small",)),
    ZooModel(
        "clip",
        "CLIP ViT-B/32, image and text towers",
        _clip,
        {"batch": 1, "image": 224, "sequence": 77, "layers": 12},
        ("clip-vit-b-32", "two-tower", "multimodal"),
    ),
)
