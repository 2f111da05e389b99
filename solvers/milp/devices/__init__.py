"""Maps ops onto devices with a MILP solver, for latency or for throughput."""
