"""Windowed temporal graphs: building, storing and batching."""
