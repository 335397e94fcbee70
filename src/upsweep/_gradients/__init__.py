"""Derivatives of jobs, as more jobs. Nothing here knows a framework, and nothing is divided out."""
