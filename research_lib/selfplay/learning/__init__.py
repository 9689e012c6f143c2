"""Learners change a net's weights, given data. They play no games and write no files."""
