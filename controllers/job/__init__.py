"""The Job controller.

`plan` decides, from `census` (pods against the `record`), `policies` and `lifecycle`. `blueprint`,
`gang`, `pods` and `plugins` say what to create. `controller`, `applier` and `supplies` do the I/O.
"""
