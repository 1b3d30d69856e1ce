"""Transpose files that need not fit in memory: into another file, or where they lie."""
