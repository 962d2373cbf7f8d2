"""Metrics, tables, the regression check and the report."""
