"""The arithmetic that both engines spend their time in. Only this folder uses numba.

Numba is slow to import, so nothing that predicts may import the compiled modules.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
