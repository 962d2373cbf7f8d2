"""This process's place among those that `torchrun` starts. Asking needs no torch."""

import os


def is_one_of_several() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def is_first_rank() -> bool:
    return not is_one_of_several() or os.environ.get("RANK", "0") == "0"
