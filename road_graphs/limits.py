"""Sizes past which input is refused. Each is far above any real dataset's."""

MAX_AGENTS_PER_FRAME = 5_000
MAX_NODES_PER_WINDOW = 100_000
MAX_WINDOW = 256
MAX_FRAME_NUMBER = 2**30
MAX_FRAMES_PER_FILE = 2**21
MAX_FEATURE_MAGNITUDE = 1e12
MAX_EMBEDDING_SIZE = 4_096
MAX_CLASSES = 1_000
MAX_FOCAL_SETS = 4_096
MAX_SYNTHETIC_SCALE = 10
MAX_SEEDS = 1_000

SAME_RATE_WITHIN = 0.1
"""Frame rates that differ by no more than this share count as one."""
