"""Nearest-neighbor resampling of a grid's layers that keeps thin walls closed."""

import numpy as np

from dejanav.core.types.arrays import Ints, kernel


@kernel
def resample(
    evidence: Ints, height: Ints, first: complex, step: complex, new: Ints, new_height: Ints
) -> None:
    """Fill blank layers, given their first cell's center and a step along a row, in old cells."""
    for i in range(new.shape[0]):
        x, y = first.real - i * step.imag, first.imag + i * step.real
        for j in range(new.shape[1]):
            column, row = x + j * step.real, y + j * step.imag
            if 0 <= row < evidence.shape[0] and 0 <= column < evidence.shape[1]:
                cell = np.uint32(row), np.uint32(column)
                new[i, j], new_height[i, j] = evidence[cell], height[cell]


@kernel
def close_and_outline(evidence: Ints, height: Ints) -> Ints:
    """Give obstacles that touch only at a corner a side in common, or resampling would part them.

    Returns the corners at both ends of what each row knows. Their hull holds all that is known.
    """
    corners, count = np.empty((4 * len(evidence), 2), dtype=np.int64), 0
    for row in range(len(evidence)):
        line = evidence[row]
        first, end = 0, len(line)
        while first < end and not line[first]:
            first += 1
        while first < end and not line[end - 1]:
            end -= 1
        for k in range(first, end if row + 1 < len(evidence) else 0):
            if line[k] > 0:
                for other in range(k - 1, k + 2, 2):
                    if 0 <= other < len(line) and evidence[row + 1, other] > 0:
                        beside, above = line[other], evidence[row + 1, k]
                        if beside <= 0 and above <= 0:  # The one less surely free is taken.
                            cell = (row, other) if beside >= above else (row + 1, k)
                            evidence[cell], height[cell] = line[k], height[row, k]
        for k in range(4 if first < end else 0):
            corners[count, 0], corners[count, 1] = row + k // 2, end if k % 2 else first
            count += 1
    return corners[:count]
