"""The HTML report, its figures and the scene viewer."""
