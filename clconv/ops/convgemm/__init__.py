"""Convolution as a matrix product: `out[filter, position] = weights[filter, term] @ col[term, position]`."""
