"""SVMs on the solver: formulations, one-against-one, precision and the fitted model.

Regression is a single class pair in which the first class has every row.
"""
