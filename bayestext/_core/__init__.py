"""One likelihood, several priors, two engines.

A ``Problem`` holds the data and a ``Prior`` the beliefs. An engine, ``mode`` or ``exact``, is a
function ``fit(problem, prior, rng)`` that returns a ``Posterior``.
"""
