"""Calling the simulator, within a budget and without losing a run."""
