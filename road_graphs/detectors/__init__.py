"""Novelty scores. Higher always means more novel."""
