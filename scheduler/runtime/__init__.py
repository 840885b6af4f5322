"""Connects the engine to a cluster: feeds it watch events and carries out its decisions."""
