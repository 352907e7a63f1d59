"""Guards on the Python state that a compiled function can reach."""
