"""The GPU back end, through CuPy."""
