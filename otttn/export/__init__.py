"""A network written out for programs that do not have otttn."""
