"""Races svmtune against scikit-learn. Run `python -m benchmarks --help`."""
