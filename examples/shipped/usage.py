"""Calls the library as its users do. To bring the list that it ships up to date:

config cache record --package smoothing -- python usage.py
"""

import numpy as np
import smoothing

for dtype in (np.float32, np.float64):
    values = np.arange(5, dtype=dtype)
    print(smoothing.moving_average(values), smoothing.exponential(values, 0.5))
