"""Plans repeated work: stages, tiled kernels, experts, video feeds and micro-batches.

Each kind has a `search` that takes a `Question` and an `answer` that describes the result. Every answer unrolls to an
ordinary graph and plan, which the simulator scores and the checker passes.
"""
