"""The SVM's dual problem on plain arrays.

Minimise `alpha'K alpha/2 - target'alpha + epsilon*sum(abs(alpha))` subject to `lo <= alpha <= hi`
and `sum(alpha) = 0`. Each alpha carries its class's sign, and classification has `epsilon = 0`.

The residual `target - K alpha` is the negative gradient of the smooth part. A row that is held out
has `lo = hi = 0`, and its residual gives its decision value for free.
"""
