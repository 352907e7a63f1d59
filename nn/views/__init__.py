"""Looking inside a model: `summary` and `draw_network`."""
