"""Recording operations into a graph, and sweeping it backward. Start at graph.py, then primitive.py."""
