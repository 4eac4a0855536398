"""Choosing where to run the model: for accuracy, for a limit state or on digits."""
