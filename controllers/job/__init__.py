"""The Job controller.

`plan` decides, from `job_pods` (pods against the `record`), `policies` and `lifecycle`.
`blueprint`, `gang`, `pods` and `plugins` say what to create. `tracker` holds what is remembered
between passes. `controller`, `applier` and `owned_objects` do the I/O.
"""
