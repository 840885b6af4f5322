"""Queues' limits, shares and guarantees."""
