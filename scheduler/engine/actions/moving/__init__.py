"""Moving running pods: which may move, how many an hour, and the moves that are under way."""
