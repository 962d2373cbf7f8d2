"""Constants of `predictions.parquet` that its readers need, without torch."""

LARGEST_MASSES = 3
SET_SEPARATOR = "|"
FEATURE_PREFIX = "feature_"
