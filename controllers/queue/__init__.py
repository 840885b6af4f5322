"""Queues: the two built in, opening and closing, and counts of their groups."""
