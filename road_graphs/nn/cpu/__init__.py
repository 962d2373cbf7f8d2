"""The network's maths in numba, on float32 arrays, with hand-written gradients.

Each thread owns a run of rows and writes only those, so results repeat exactly for a given thread count.
"""

import numpy as np

# Freeing one large block raises glibc's thresholds for giving memory back to the system. Otherwise each step's
# activations are given back and faulted in again, which costs about a tenth of the step.
np.empty(31 << 20, np.uint8)
