"""What is remembered of each epoch."""

import msgspec


class Epoch(msgspec.Struct):
    loss: float
    validation_error: float | None = None
