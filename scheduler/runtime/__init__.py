"""What joins the engine to a cluster: it feeds in the watches and writes out the decisions."""
