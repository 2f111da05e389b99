"""Recognises the ops that communicate with other ranks, by their type. Every reader asks here."""

import re
from functools import lru_cache

# The patterns are matched against a type's words, in lower case: `c10d._allGather` is `c10d.all_gather`.
_LIBRARIES = r"hcom|hccl|[nr]ccl|horovod|(hvd|c10d|gloo|mpi|megatron|symm_mem|nvshmem|deep_ep)(?![a-z])"
_OPERATIONS = (
    r"all_?(reduce|gather|(to|2)_?all)|reduce_?scatter|send_?recv|neighbor_exchange"
    r"|collective_(permute|broadcast|bcast|reduce|gather)|dist_collective"
    r"|cross_(device_reduce|replica_sum)|moe_distribute|distribute_barrier|dispatch_(ffn|gmm)_combine"
    r"|(matmul|pad)_and_reduce"
)
# These are parts of many other names, so they count only as a whole name.
_WHOLE_NAMES = r"(i?(send|recv)|receive|barrier|c_broadcast)(_v\d)?|(distributed|sharded)_\w+"
_COLLECTIVE = re.compile(rf"(^|\.)({_LIBRARIES})|(?<![a-z])({_OPERATIONS})|(^|\.)({_WHOLE_NAMES})(\.default)?$")
# A wait, the local copies beside a collective, and the kernels that Inductor names after their neighbours.
_LOCAL = re.compile(r"wait_tensor|_copy_(in|out)|^triton_(poi|red|per|tem)_")
_COMPUTES = re.compile(r"(?<![a-z])(mat_?mul|g?mm|bmm|gemm|mo_?e|ffn|(rms|layer)?norm|(distributed|sharded)_)")


def is_collective(op_type: str) -> bool:
    """Whether ranks must issue it in one order. The type may have a namespace, before `.` or `::`."""
    words = _words(op_type)
    return bool(_COLLECTIVE.search(words)) and not _LOCAL.search(words)


def only_communicates(op_type: str) -> bool:
    """Whether it is a collective with no arithmetic fused in. One such as `MatmulAllReduce` holds cores."""
    return is_collective(op_type) and not _COMPUTES.search(_words(op_type))


@lru_cache(maxsize=4096)
def _words(op_type: str) -> str:
    name = op_type.removeprefix("void ").partition("<")[0]  # A CUDA kernel is named by its whole signature.
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return ".".join("_".join(re.findall(r"[a-z0-9]+", part)) for part in re.split(r"\.|::", parted))
