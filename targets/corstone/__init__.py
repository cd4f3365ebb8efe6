"""Arm's Corstone reference systems, emulated by QEMU or simulated by an FVP."""
