"""Windows of driving scenes."""
