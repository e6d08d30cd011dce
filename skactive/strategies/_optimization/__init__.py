"""Bayesian optimisation: strategies that seek the best result, and not the best model."""
