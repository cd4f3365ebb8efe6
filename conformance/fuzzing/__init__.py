"""`opconform fuzz`: cases drawn off the grid of the sweeps, and the distinct faults among them."""
