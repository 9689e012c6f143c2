"""Removing variables one by one: exact reductions, and the recombination of several states."""
