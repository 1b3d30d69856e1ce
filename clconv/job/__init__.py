"""Carry out one problem on a device: what the command line and the Python API have in common."""
