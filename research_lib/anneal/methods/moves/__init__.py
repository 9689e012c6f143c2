"""Annealing of a quadratic program, by moves that keep its structure and weights for the rest."""
