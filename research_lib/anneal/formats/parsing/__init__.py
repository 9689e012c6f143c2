"""What several formats share: lines, rows of cells, entries, lists of edges and comments."""
