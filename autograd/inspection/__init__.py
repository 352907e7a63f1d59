"""Ways to look at a graph: `gradcheck`, `detect_nan` and pictures."""
