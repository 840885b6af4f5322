"""The usage record: its stored format, and how to read it. The controllers write it."""
