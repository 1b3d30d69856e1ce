"""The only package that talks to OpenCL: finding devices, building programs and running plans."""
