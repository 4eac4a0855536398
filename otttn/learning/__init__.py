"""Learning a network from runs of a model."""
