"""A whole search, from data and options to a winner. The estimators and the command both call it.

Nothing here imports scikit-learn, whose import takes longer than tuning a small data set.
"""
