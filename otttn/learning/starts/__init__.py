"""First models. Each start is a pure function of the problem, the standings so far and a generator."""
