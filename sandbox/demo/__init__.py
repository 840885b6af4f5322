"""`pyroclast demo`: a backlog of inference Jobs drains while the user watches."""
