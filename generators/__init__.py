"""What to test: attribute spaces, sequences, sweeps and tensor data."""
