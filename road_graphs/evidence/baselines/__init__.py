"""The paper's 13 baselines, one idea a file."""
