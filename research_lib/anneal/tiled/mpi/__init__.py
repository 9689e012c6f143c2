"""Annealing over MPI ranks, each of which holds one tile of the couplings."""
