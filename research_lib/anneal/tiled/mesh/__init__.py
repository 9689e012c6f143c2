"""A simulated mesh of processing elements (PEs), and a model of its speed."""
