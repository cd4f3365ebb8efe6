"""Runs a plan through pytest and pytest-xdist: workers judge chunks, and the controller keeps the folder."""
