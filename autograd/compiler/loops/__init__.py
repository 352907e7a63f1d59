"""`vmap`, `scan` and Jacobians. Each traces a function once, and then runs it again without its Python."""
