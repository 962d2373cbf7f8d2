"""The one model: a network, its evidence of novelty, and their calibration."""
