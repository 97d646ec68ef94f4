"""Data in and models out."""
