"""Finds the release or commit of Vela in which a case changes."""
