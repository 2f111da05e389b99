"""Decides which method gets how much of the budget. A strategy yields rounds of jobs, and runs none itself."""
