"""Fuzzers. Each is a function of a seed and a back end, and raises if it finds a fault."""
