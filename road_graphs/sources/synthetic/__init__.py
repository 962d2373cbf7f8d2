"""Seeded synthetic data in the real datasets' file formats."""
