"""Kernel functions, their evaluation and the storage of their matrices."""
