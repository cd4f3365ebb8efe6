"""A run folder in, documents out."""
