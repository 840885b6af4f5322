"""The scheduler's configuration file, in Volcano's format, and the engine that it describes."""
