"""What every search method shares: its protocol, its budget, and the best state so far."""
