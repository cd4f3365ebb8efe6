"""From names on the command line to a working bench."""
