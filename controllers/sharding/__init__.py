"""Divides the nodes among several schedulers, by writing each NodeShard's `spec.nodesDesired`."""
