"""Searches whose state is a permutation."""
