"""The scheduler: an engine without I/O, its plugins and devices, and a runtime around them."""
