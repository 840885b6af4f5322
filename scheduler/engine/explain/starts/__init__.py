"""Expected starts for a whole backlog, from a rough model of the cluster."""
