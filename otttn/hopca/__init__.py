"""Higher-order principal component analysis of a function that can be called."""
