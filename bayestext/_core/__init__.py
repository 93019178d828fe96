"""What the estimators share: one likelihood, several priors.

A ``Problem`` holds the data and a ``Prior`` the beliefs. ``mode`` finds the most probable weights,
and ``stacking`` weighs several such models on the rows that ``folds`` holds out.
"""
