"""Choosing the pods that must end before a gang fits, to evict them or to wait for them."""
