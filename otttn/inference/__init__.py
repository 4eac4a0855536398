"""What runs say about a function: priors, one Gauss-Newton loop, one Gaussian process and the posterior."""
