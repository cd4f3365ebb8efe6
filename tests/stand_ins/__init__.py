"""What takes the place of an FVP and of boards in tests. All of it runs on real QEMU."""
