"""Run and follow Jobs from Python. See docs/python.md."""
