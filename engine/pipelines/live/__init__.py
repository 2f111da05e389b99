"""Runs live feeds by their plan, and measures their stages.

One thread drives the policies of `pipelines.feeds` on the real clock. Stages run in worker processes, since only a
process can be ended when it hangs.
"""
