"""The public functions, by family. Each only names an operator and its rules."""
