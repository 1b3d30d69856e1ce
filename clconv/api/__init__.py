"""The Python API: a module for each kind of work."""
