"""An operator, a compiler and a target for opconform."""
