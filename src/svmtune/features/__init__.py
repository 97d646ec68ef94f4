"""From raw columns to the features that a kernel sees."""
