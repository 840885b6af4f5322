"""What would happen if: the production engine in virtual time, with no cluster."""
