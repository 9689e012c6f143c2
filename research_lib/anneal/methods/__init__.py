"""Ways to search, a file or a folder each. search/method.py has their protocol."""
