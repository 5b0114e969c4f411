"""Complex cells as the norms of subspaces, which are made either sparse or slow."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from neurosim.io.resources import one_blas
from neurosim.learning.coding.linear import (
    Dimensions,
    Learner,
    fast_ica,
    random_rotation,
    require_patches,
    whole_number,
)
from neurosim.learning.coding.slow import successors
from neurosim.model.arrays import FloatArray, IntArray

SMOOTHING = 0.1  # under the root of an energy
PATIENCE = 10  # iterations over which the cost must fall by `tol`

Cost = Callable[[FloatArray], tuple[float, FloatArray]]
"""From energies, (subspace, patch), to a cost and its gradient."""


def sparseness_cost(energies: FloatArray) -> tuple[float, FloatArray]:
    """Hyvarinen & Hoyer (2000): the mean root of the energies."""
    roots = np.sqrt(energies + SMOOTHING)
    return float(roots.mean(dtype=float)), (0.5 / roots.size) / roots


def slowness_cost(later: IntArray, energies: FloatArray) -> tuple[float, FloatArray]:
    """Lies, Haefner & Bethge: the variance of an energy's steps over its own, averaged over subspaces."""
    before, after = (one - one.mean(1, keepdims=True) for one in (energies[:, later - 1], energies[:, later]))
    change, spread = after - before, (before * before + after * after).sum(1, keepdims=True) / 2
    ratios = (change * change).sum(1, keepdims=True) / spread
    gradient, scale = np.zeros_like(energies), spread * len(energies)
    gradient[:, later] = (2 * change - ratios * after) / scale
    gradient[:, later - 1] -= (2 * change + ratios * before) / scale
    return float(ratios.mean(dtype=float)), gradient


def orthogonal(free: FloatArray) -> FloatArray:
    left, _, right = np.linalg.svd(free)
    return left @ right


def cost_of(free: FloatArray, white: FloatArray, size: int, cost: Cost) -> tuple[float, FloatArray]:
    """The cost of the orthogonal matrix nearest to `free`, and its gradient. `white` is (dimension, patch).

    So any optimiser can search among orthogonal matrices.
    """
    left, singular, right = np.linalg.svd(free)
    outputs = ((left @ right).astype(white.dtype) @ white).reshape(-1, size, white.shape[1])
    value, by_energy = cost(np.einsum("sup,sup->sp", outputs, outputs))
    outputs *= by_energy[:, None]
    turned = left.T @ (2 * outputs.reshape(white.shape) @ white.T) @ right.T
    return value, left @ ((turned - turned.T) / (singular[:, None] + singular)) @ right


def regrouped(before: FloatArray, after: FloatArray, size: int) -> IntArray:
    """An order of (unit, patch) in which a subspace's magnitudes `before` go with those `after`, by swapping pairs.

    No small rotation moves a filter from one subspace to another.
    """
    before, after = (np.abs(one) - np.abs(one).mean(1, keepdims=True) for one in (before, after))
    ties, order = (before @ after.T).astype(float) / before.shape[1], np.arange(len(before))
    ties, home = (ties + ties.T) * (1 - np.eye(len(ties))), order // size
    while True:
        now = ties[np.ix_(order, order)]
        towards = now.reshape(len(now), -1, size).sum(2)[:, home]
        gains = towards - np.diag(towards)[:, None] - now
        gains = np.where(home[:, None] == home, 0, gains + gains.T)
        one, other = np.unravel_index(gains.argmax(), gains.shape)
        if gains[one, other] < 1e-9:
            return order
        order[[one, other]] = order[[other, one]]


class Subspaces(Learner):
    """Neighbouring `filters_` make a subspace of `subspace_size`, and `transform` gives the norm of each.

    The search ends when ten iterations lower the cost by less than `tol` of it. With `max_iter=0` the subspaces stay
    random, which is the control.
    """

    def __init__(
        self,
        n_components: Dimensions = None,
        subspace_size: int = 2,
        max_iter: int = 1000,
        tol: float = 2e-5,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.subspace_size = n_components, subspace_size
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def _white(self, X: ArrayLike) -> FloatArray:
        size = whole_number(self.subspace_size, "subspace_size")
        return np.ascontiguousarray(self._whiten(self._accept(X), self.n_components, size).T)

    def _search(self, white: FloatArray, cost: Cost, rotation: FloatArray, later: IntArray | None = None) -> Self:
        size, costs = self.subspace_size, []
        evaluate = partial(cost_of, white=white, size=size, cost=cost)

        def flat(free: FloatArray) -> tuple[float, FloatArray]:
            value, gradient = evaluate(free.reshape(len(white), -1))
            return value, gradient.ravel()

        def watch(intermediate_result: Any) -> None:
            costs.append(intermediate_result.fun)
            if len(costs) - first > PATIENCE and costs[-PATIENCE - 1] - costs[-1] < self.tol * costs[-1]:
                raise StopIteration

        def swap(rotation: FloatArray) -> FloatArray:
            outputs = rotation.astype(np.float32) @ white
            pair = (outputs, outputs) if later is None else (outputs[:, later - 1], outputs[:, later])
            return rotation[regrouped(*pair, size)]

        rotation = swap(rotation) if self.max_iter else rotation
        while (first := len(costs)) < self.max_iter:
            options = {"maxiter": self.max_iter - first, "ftol": 0, "gtol": 0}
            with one_blas():
                found = minimize(flat, rotation.ravel(), jac=True, method="L-BFGS-B", callback=watch, options=options)
            rotation = orthogonal(found.x.reshape(rotation.shape))
            if evaluate(swapped := swap(rotation))[0] >= found.fun * (1 - self.tol):
                break
            rotation = swapped
        self._rotate(rotation)
        return self._finish(len(costs), len(costs) < self.max_iter or not self.max_iter)

    def transform(self, X: ArrayLike) -> FloatArray:
        outputs = self.outputs(X)
        return np.linalg.norm(outputs.reshape(len(outputs), -1, self.subspace_size), axis=2)


class ISA(Subspaces):
    """Subspace ICA: subspaces whose norms are sparse. The search starts from ICA's filters, or it often gets stuck."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        white, state = self._white(X), self.random_state
        start = fast_ica(white.T, 30, 1e-5, state).components_ if self.max_iter else random_rotation(len(white), state)
        return self._search(white, sparseness_cost, start.astype(float))


class SlowSubspaces(Subspaces):
    """Subspaces whose energies change slowly. `X` is in time, as for `SFA`."""

    in_time: ClassVar[bool] = True

    def fit(self, X: ArrayLike, y: object = None, starts: ArrayLike | None = None) -> Self:
        white = self._white(X)
        require_patches(len(later := successors(X, white.shape[1], starts)) + 1, len(white), "steps in time")
        return self._search(white, partial(slowness_cost, later), random_rotation(len(white), self.random_state), later)
