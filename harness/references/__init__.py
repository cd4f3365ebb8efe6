"""The kernels that say what is right, and the policy for using them."""
