"""The hunts for cliffs: one thing is varied at a time, at several sizes."""

ROUNDS = 3
