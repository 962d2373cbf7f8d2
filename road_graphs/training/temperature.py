"""Temperature scaling (Guo et al., 2017)."""

from collections.abc import Callable

import numpy as np

from road_graphs.arrays import Array


def best_temperature(true_class_probabilities: Callable[[float], Array]) -> float:
    """The temperature, from about 1/4 to 4, with the least negative log-likelihood: a coarse grid, then a fine."""

    def best(exponents: Array) -> float:
        losses = [-np.log(true_class_probabilities(2.0**exponent) + 1e-12).mean() for exponent in exponents]
        return float(exponents[np.argmin(losses)])

    return float(2 ** best(best(np.linspace(-1.5, 1.5, 7)) + np.linspace(-0.4, 0.4, 9)))
