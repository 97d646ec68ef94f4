"""Data files in: LIBSVM text, CSV and the bundled samples."""
