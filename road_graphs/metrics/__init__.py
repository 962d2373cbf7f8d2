"""Figures from a table of predictions."""
