"""SVMs as duels between pairs of classes, for cross-validation and the final fit.

Regression is a single duel in which the first side has every row.
"""
