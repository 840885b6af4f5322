"""The Job controller.

`plan` decides, from `census` (pods against the `record`), `policies` and `lifecycle`. `blueprint`,
`gang`, `pods` and `plugins` say what to create. `tracker` holds what is remembered between passes.
`controller`, `applier` and `supplies` do the I/O.
"""
