"""Changes to a graph that keep it valid: for shrinking it, and for finding what would reach the NPU."""
