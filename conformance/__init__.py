"""Measures which operators an embedded NPU compiler gets right."""
