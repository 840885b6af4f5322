"""What follows a placement: sending binds, and repairing gangs that lose pods."""
