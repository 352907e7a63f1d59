"""What `draw` and `animate` show. An outline says which cards and edges, and a drawing lays them out."""
