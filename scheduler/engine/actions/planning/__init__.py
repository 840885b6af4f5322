"""Choosing the pods that must go before a gang fits, to evict them or to wait for them."""
