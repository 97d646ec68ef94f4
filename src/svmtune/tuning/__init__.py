"""A whole search: `SearchConfig` and `CVData` in, `SearchResult` out, and the refit.

scikit-learn is imported only for its scorers and group splitters, since that takes longer than
tuning a small data set.
"""
