"""The metrics that are read from the engine at each scrape.

A scrape shares the event loop with scheduling, so it works in two stages. First it copies what it
needs from the engine, all at one moment. The series of each group, GPU and pod are then worked out
from that copy as `/metrics` is written, a slice at a time, and scheduling goes on in between.
"""
