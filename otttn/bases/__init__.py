"""Orthonormal bases of one input, with the constant function first."""
