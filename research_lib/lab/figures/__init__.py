"""A module for each notebook, which draws the numbers that it is given. They change together."""
