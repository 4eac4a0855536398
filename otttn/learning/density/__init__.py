"""Density estimation with a squared network."""
