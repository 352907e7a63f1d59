"""Running a function on stand-ins, and the programs that come of it."""
