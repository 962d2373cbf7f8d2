"""Evidence of novelty, ours and the baselines'."""
