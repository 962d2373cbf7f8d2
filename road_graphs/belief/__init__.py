"""Belief functions over a family of focal sets, as pure tensor maths."""
