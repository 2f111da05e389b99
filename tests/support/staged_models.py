"""Small models to split over devices. Run as a program, this is one rank of a pipeline."""

import json
import sys
from pathlib import Path

import torch
from torch import nn

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "vocab_size": 256, "use_cache": False}


def llama(layers=4, **changes):
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(num_hidden_layers=layers, architectures=["LlamaForCausalLM"], **SIZES | changes)
    return transformers.LlamaForCausalLM(config).eval()


def tokens(batch=2):
    return torch.randint(256, (batch, 8), generator=torch.Generator().manual_seed(1))


class Irregular(nn.Module):
    """It has a parameter of its own, lists that are never called, a module called twice, a residual connection outside
    any block, a buffer that is not saved, and a module that is never used."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.offset = nn.Parameter(torch.randn(32))
        self.embed = nn.Embedding(256, 32)
        self.layers = nn.ModuleList(nn.ModuleList([nn.Linear(32, 32), nn.Linear(32, 32)]) for _ in range(4))
        self.twice, self.side = nn.Linear(32, 32), nn.Linear(32, 32)
        self.heads = nn.ModuleDict({"used": nn.Linear(32, 8), "spare": nn.Linear(32, 8)})
        self.unused = nn.Linear(2, 2)
        self.unused.register_buffer("steps", torch.zeros(1), persistent=False)

    def forward(self, ids):
        x = self.embed(ids) + self.offset
        for first, second in self.layers:
            x = second(first(x).relu())
        x = self.twice(self.twice(x))
        return self.heads["used"](x + self.side(x))


def run_rank(rank, folder):
    """Follow the manual with the export in `folder`, and save the last stage's output there."""
    import torch.distributed as dist
    from torch.distributed.pipelining import ScheduleGPipe, SplitPoint, pipeline

    stages = json.loads(Path(folder, "stages.json").read_text())
    world = len(stages["devices"])
    dist.init_process_group("gloo", store=dist.FileStore(f"{folder}/store", world), rank=rank, world_size=world)
    spec = {name: SplitPoint[where] for name, where in stages["split_spec"].items()}
    pipe = pipeline(llama(tie_word_embeddings=True), (tokens(1),), split_spec=spec)
    schedule = ScheduleGPipe(pipe.build_stage(rank, torch.device("cpu")), n_microbatches=2)
    with torch.no_grad():
        output = schedule.step(tokens()) if rank == 0 else schedule.step()
    held = [name for name, _ in pipe.get_stage_module(rank).named_parameters()]
    torch.save((output, held), f"{folder}/rank{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
