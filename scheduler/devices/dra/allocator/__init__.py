"""Chooses devices for claims on one node, by Kubernetes' rules. It knows nothing of pods.

`pools.Pools` says which devices a node reaches, and `used.Used` which are allocated.
`requests.resolve` reads a claim, `search.solve` finds its devices, and `results.allocation` gives
the claim's new status.
"""
