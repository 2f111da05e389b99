"""The search on scenarios: one schedule for several sets of durations, be they noise, profiles or shape buckets."""
