"""A language model's parallel layout, and vLLM's rules for one."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """How a model is spread over `tensor * pipeline * data` devices."""

    layers: tuple[int, ...]
    """How many each pipeline stage has. The first stage also has the embedding, and the last one the head."""
    tensor: int = 1
    pipeline: int = 1
    expert: int = 1
    """How many of a stage's devices share out whole experts. With 1, each expert is sharded as other weights are."""
    data: int = 1
    requests: int | None = None
    """The most requests that one copy serves at once, if its times were simulated for a number of them."""

    @property
    def devices(self) -> int:
        return self.tensor * self.pipeline * self.data

    @property
    def is_split(self) -> bool:
        """Whether several devices share a layer."""
        return self.tensor > 1 or self.expert > 1

    @property
    def first_ranks(self) -> range:
        """The first device of each stage of the first copy. vLLM numbers them by copy, then stage, then tensor rank."""
        return range(0, self.tensor * self.pipeline, self.tensor)

    def groups(self, *, across_copies: bool) -> list[list[int]]:
        """List the devices that share each stage: within each copy, or in all copies together."""
        copies = range(0, self.devices, self.tensor * self.pipeline)
        sets = [list(copies)] if across_copies else [[copy] for copy in copies]
        return [
            [copy + first + rank for copy in own for rank in range(self.tensor)]
            for own in sets
            for first in self.first_ranks
        ]


def vllm_refusal(
    layout: Layout, *, layers: int, heads: int | None = None, kv_heads: int | None = None, experts: int = 0
) -> str | None:
    """Say why vLLM 0.36 would not run the layout, or return None. Unknown heads allow no tensor parallelism.

    The rules are those of `ModelConfig.verify_with_parallel_config`, `get_pp_indices`, `FusedMoEParallelConfig.make`
    and the models' attention layers. Two are stricter: every stage needs a layer, and every device an expert.
    Latent attention shards no KV heads, so leave `kv_heads` out for it.
    """
    tensor, expert, stages, stage_devices = layout.tensor, layout.expert, layout.layers, layout.tensor * layout.data
    if min(tensor, layout.pipeline, expert, layout.data) < 1:
        return "each of its sizes must be at least 1"
    kv_heads, sharers = kv_heads or 1, max(expert, tensor)
    rules = (
        (len(stages) == layout.pipeline, f"it lists layers for {len(stages)} stages, and has {layout.pipeline}"),
        (sum(stages) == layers, f"its stages have {sum(stages)} layers, and the model has {layers}"),
        (all(count > 0 for count in stages), "one of its stages has no layer"),
        (heads or tensor == 1, "the number of attention heads is not known, so they cannot be sharded"),
        (not (heads or 0) % tensor, f"{heads} attention heads do not divide over {tensor} devices"),
        (
            not max(kv_heads, tensor) % min(kv_heads, tensor),
            f"{kv_heads} KV heads can be neither divided nor copied evenly over {tensor} devices",
        ),
        (experts or expert == 1, "the model has no experts to spread"),
        (
            expert in (1, stage_devices),
            f"experts spread over all {stage_devices} tensor and data ranks of a stage or over none, not over {expert}",
        ),
        (not 0 < experts < sharers, f"{experts} experts are too few for {sharers} devices"),
    )
    return next((reason for holds, reason in rules if not holds), None)
