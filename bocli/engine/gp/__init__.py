"""Gaussian processes on plain arrays: kernels, warps, inference, posteriors, a classifier, and a model of gradients."""
