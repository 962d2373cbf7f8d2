"""The plain reference implementation, the speed benchmark and the studies behind docs/results.md."""
