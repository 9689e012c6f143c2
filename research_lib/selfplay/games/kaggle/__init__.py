"""Kaggle's games: what they share, running agents' files, and any game by its interpreter."""
