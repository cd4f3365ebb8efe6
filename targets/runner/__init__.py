"""The portable C runner, and the host's side of its protocol."""
