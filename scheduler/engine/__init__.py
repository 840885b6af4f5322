"""The scheduling engine: cluster changes and a time go in, decisions come out.

It has no I/O, clock or chance of its own, so one engine serves the live scheduler, the
benchmarks and the property tests. Start reading at `loop.py`.
"""
