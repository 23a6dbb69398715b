"""Choosing the next point: a design of experiments, then the maximum of the acquisition."""
