"""SVMs on the solver: formulations, one-against-one, precision and the fitted model.

Regression is a single duel in which the first side has every row.
"""
