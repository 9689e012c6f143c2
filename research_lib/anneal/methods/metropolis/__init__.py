"""Sweeps of single flips under Metropolis's rule: simulated annealing and parallel tempering.

Its kernels are in anneal/kernels/, where released notebooks read them.
"""
