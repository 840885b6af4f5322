"""What would change if Pyroclast took over a cluster that runs Volcano. It only ever reads."""
