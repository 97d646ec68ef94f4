"""The SVM's quadratic programme on plain arrays.

Minimise `b'Kb/2 - target'b + epsilon*sum(abs(b))` subject to `lo <= b <= hi` and `sum(b) = 0`.
Classification has `epsilon = 0`. A row that is held out has `lo = hi = 0`, and its entry in the
residual `target - Kb` gives its decision value for free.
"""
