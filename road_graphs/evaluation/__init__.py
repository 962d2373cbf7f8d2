"""Metrics, tables and the regression check."""
