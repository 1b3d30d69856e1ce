"""Filters: one kernel slid over an array, whole or as 1-D passes."""
