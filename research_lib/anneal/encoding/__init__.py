"""From an objective to whole numbers for the kernels, and temperatures that suit them.

Every problem becomes: minimise bias @ x + x @ couplings @ x / 2 over x of zeros and ones, with
symmetric couplings. Whole numbers make rows short, and keep running energies free of drift.
"""
