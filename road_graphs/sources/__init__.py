"""Readers that turn each dataset's own format into tracks."""
