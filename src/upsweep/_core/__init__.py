"""Operators, their expressions and the problems they pose. No back end is known here."""
