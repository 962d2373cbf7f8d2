"""Uncertainty-aware scene graphs for autonomous driving. docs/api.md describes these names."""

import lazy_loader

# Each name in __init__.pyi is imported on first use: torch takes seconds, and building graphs does not need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
