"""Users' own track tables, in CSV or Parquet."""
