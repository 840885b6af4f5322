"""Other projects that some benchmarks run, each from a folder of its programs."""
