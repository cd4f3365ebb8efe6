"""The declarations. A module here offers its own as `OPERATORS`; the others are shared parts."""
