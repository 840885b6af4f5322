"""Exclusive CPUs on NUMA nodes, which kubelet hands out and the scheduler must foresee.

Whether kubelet admits a pod depends only on how many CPUs are free on each NUMA node. So CPUs are
counted here, and not named.
"""
