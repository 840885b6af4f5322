"""What would happen if: the production engine in virtual time, with no cluster.

`input` reads files into a scenario, `cluster` plays it, and `report` measures and shows what
happened. `run` joins the three.
"""
