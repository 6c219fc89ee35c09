"""The few configurations that together lose least. A table has one column for each of them."""

import numpy as np
from numpy.typing import NDArray

Losses = NDArray[np.float64]
"""A row is a shape or a device. 0 is as fast as the best there, and more is worse."""


def cover(losses: Losses, most: int, least_gain: float = 0.0) -> list[int]:
    """The column of least loss, then each time the one that adds most to those before it.

    It stops where the gain, summed over the rows, is under `least_gain`.
    """
    order = np.argsort(losses.sum(axis=0), kind="stable")  # which also settles ties
    losses, chosen = losses[:, order], [0]
    while len(chosen) < min(most, len(order)):
        so_far = losses[:, chosen].min(axis=1, keepdims=True)
        gains = np.maximum(so_far - losses, 0).sum(axis=0)
        gains[chosen] = -1
        if gains.max() < least_gain:
            break
        chosen.append(int(gains.argmax()))
    return [int(column) for column in order[chosen]]
