"""Moments and sensitivity indices, exact from the cores."""
