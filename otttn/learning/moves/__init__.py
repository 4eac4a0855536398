"""Changes to a refined network. Each move is a pure function of the problem, that network and a generator."""
