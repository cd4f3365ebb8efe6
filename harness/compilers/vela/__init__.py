"""Arm's Vela, in a warm worker."""
