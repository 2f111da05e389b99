"""Maps ops onto devices with CP-SAT, for latency or for throughput."""
