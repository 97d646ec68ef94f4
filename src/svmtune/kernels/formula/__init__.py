"""Kernels given as text, such as `exp(-gamma*norm1(x-y))`. The text is never run as Python."""
