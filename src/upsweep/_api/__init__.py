"""The public functions, by family, and the steps they share."""
