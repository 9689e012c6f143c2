"""Whoever can take a seat: nets, bots and agents' files, all behind the Agent protocol."""
