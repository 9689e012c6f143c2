"""The default search. method.py holds the race, and most other files are one entrant each."""
