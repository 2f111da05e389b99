"""The constraint-programming formulations, solved by OR-Tools' CP-SAT."""
