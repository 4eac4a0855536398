"""Numba kernels: recurrences, contractions and Gram assembly."""
