"""The simulated cluster: an object store, a virtual clock, and the components that act on them."""
