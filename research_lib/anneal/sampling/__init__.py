"""Samples of the Boltzmann distribution."""
