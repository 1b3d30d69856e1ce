"""Convolution as the plain sum, blocked in registers. No workspace."""
