"""Annealing with the couplings cut into tiles: on real ranks (mpi/), or on a model (mesh/)."""
