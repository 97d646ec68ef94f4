"""Data files in: from what people save to arrays of numbers."""
