"""Finds what a set of cases shares, and says it in plain words."""
