"""`linear_sum_assignment`, by shortest augmenting paths. Among equally good matchings it finds the one SciPy does."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx.libraries.scipy.library import library, named


def _columns_for_rows(cost: Any) -> Any:
    """`cost` has no more rows than columns. Each row in turn displaces others along the cheapest path."""
    height, width = cost.shape
    row_prices, column_prices = np.zeros(height), np.zeros(width)
    column_of, row_of, reached_from = np.full(height, -1), np.full(width, -1), np.full(width, -1)
    for new in range(height):
        distances, is_closed = np.full(width, np.inf), np.zeros(width, bool)
        waiting, row, column, length = np.arange(width)[::-1].copy(), new, 0, 0.0
        while row >= 0:
            through = length + cost[row] - row_prices[row] - column_prices
            is_shorter = (through < distances) & ~is_closed
            distances, reached_from = np.where(is_shorter, through, distances), np.where(is_shorter, row, reached_from)
            length = float(distances[waiting].min())
            if length == np.inf:
                raise ValueError("cost matrix is infeasible")
            # A tie goes to the last column that is free, or else to the first, in the order in which they wait.
            is_nearest = distances[waiting] == length
            free = np.flatnonzero(is_nearest & (row_of[waiting] < 0))
            place = free[-1] if len(free) else is_nearest.argmax()
            column = int(waiting[place])
            waiting[place] = waiting[-1]
            waiting, is_closed[column], row = waiting[:-1].copy(), True, int(row_of[column])
        gains = np.where(is_closed, length - distances, 0)
        row_prices, column_prices = row_prices + np.where(column_of < 0, 0, gains[column_of]), column_prices - gains
        row_prices[new] += length
        while column >= 0:
            row = int(reached_from[column])
            row_of[column], displaced = row, int(column_of[row])
            column_of[row], column = column, displaced
    return column_of


@library.inline(*named("optimize.linear_sum_assignment"), plain=True)
def _assign(cost_matrix: Any, maximize: Any = False) -> Any:
    """Plain, since it takes a framework's tensor too."""
    cost = np.asarray(cost_matrix).astype(np.float64)
    if cost.ndim != 2:
        raise ValueError("expected a matrix (2-D array)")
    is_tall = cost.shape[0] > cost.shape[1]
    cost = -cost if maximize else cost
    if not (cost > -np.inf).all():
        raise ValueError("matrix contains invalid numeric entries")
    partners = _columns_for_rows(cost.T.copy() if is_tall else cost)
    if is_tall:
        return np.sort(partners), np.argsort(partners)
    return np.arange(len(partners)), partners
