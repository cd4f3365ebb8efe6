"""Cuts layers out of a model with their real activations, and finds those that make it fail."""
