import pytest

from streamplan.models.layout import Layout, vllm_refusal

MIXTRAL = {"layers": 32, "heads": 32, "kv_heads": 8, "experts": 8}


@pytest.mark.parametrize(
    ("sizes", "model", "reason"),
    [
        ({"tensor": 8}, {}, None),
        ({"tensor": 16}, {"experts": 0}, None),
        ({"tensor": 2, "data": 4, "expert": 8, "pipeline": 3, "layers": (11, 11, 10)}, {}, None),
        ({"tensor": 4, "expert": 4}, {"experts": 6}, None),
        ({"tensor": 3}, {}, "32 attention heads do not divide over 3"),
        ({"tensor": 7}, {"heads": 28, "kv_heads": 4}, "4 KV heads can be neither divided nor copied"),
        ({"tensor": 4}, {"heads": 40, "kv_heads": 10}, "10 KV heads can be neither divided nor copied"),
        ({"tensor": 2}, {"heads": None}, "heads is not known"),
        ({"pipeline": 2}, {}, "layers for 1 stages, and has 2"),
        ({"pipeline": 2, "layers": (16, 15)}, {}, "31 layers, and the model has 32"),
        ({"pipeline": 2, "layers": (32, 0)}, {}, "has no layer"),
        ({"tensor": 2, "expert": 2}, {"experts": 0}, "no experts"),
        ({"tensor": 2, "data": 2, "expert": 2}, {}, "over all 4 tensor and data ranks"),
        ({"tensor": 4, "data": 4, "expert": 16}, {}, "8 experts are too few for 16"),
        ({"data": 0}, {}, "at least 1"),
    ],
)
def test_vllms_rules(sizes, model, reason):
    refusal = vllm_refusal(Layout(**{"layers": (32,)} | sizes), **MIXTRAL | model)
    assert refusal is None if reason is None else reason in refusal
