"""Preconditioned L-BFGS in float32.

SciPy's works in float64 and takes no preconditioner; on a million weights its own bookkeeping
costs several times more than the gradient does.
"""

import warnings
from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import saxpy, sdot
from sklearn.exceptions import ConvergenceWarning

from bayestext._core.compute import Floats

HISTORY = 5
MAX_STEPS = 500


def minimize(
    objective: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    inverse_curvature: Floats,
    tolerance: float,
) -> Floats:
    """Minimise a smooth, positive, strongly convex function of a vector.

    ``objective`` returns a value and a new gradient array. The search ends when the next step
    promises to lower the value by less than ``tolerance`` times itself, or times one if it is
    smaller than that. It warns if that happens far from the minimum, or does not happen.
    """
    x = start
    value, gradient = objective(x)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=HISTORY)
    gain = 1.0
    for _ in range(MAX_STEPS):
        step = -gradient
        shares = []
        for moved, turned, overlap in reversed(history):
            shares.append(sdot(moved, step) / overlap)
            saxpy(turned, step, a=-shares[-1])
        step *= inverse_curvature
        step *= gain
        for (moved, turned, overlap), share in zip(history, reversed(shares), strict=True):
            saxpy(moved, step, a=share - sdot(turned, step) / overlap)

        slope = sdot(gradient, step)
        while -slope > tolerance * max(value, 1):
            candidate = x + step
            new_value, new_gradient = objective(candidate)
            if new_value <= value + 1e-4 * slope:
                break
            step *= 0.3
            slope *= 0.3
        else:
            # No step helps. That is a failure if the slope still promises more than there is.
            if sdot(gradient, gradient * inverse_curvature) <= value + 1:
                return x
            break

        turned = np.subtract(new_gradient, gradient, out=gradient)
        if (overlap := sdot(step, turned)) > 0:
            history.append((step, turned, overlap))
            gain = overlap / sdot(turned, turned * inverse_curvature)
        x, value, gradient = candidate, new_value, new_gradient
    message = "The search for the mode failed. Put the columns of X, and any weights, on one scale."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return x
