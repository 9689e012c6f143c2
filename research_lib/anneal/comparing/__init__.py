"""Comparisons of solvers over problems and seeds."""
