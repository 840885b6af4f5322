"""Scheduling policies, under Volcano's names. `engine/protocols.py` says what they can do."""
