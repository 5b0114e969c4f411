"""How many dimensions a population spans, and how alike two populations are. Both take (picture, unit)."""

import numpy as np

from neurosim.analysis.agreement import standardised
from neurosim.analysis.tuning import correlation
from neurosim.model.arrays import FloatArray


def dimensions(rates: FloatArray) -> dict[str, float]:
    """The exponential of the entropy of the singular values' shares, and the components with 95% of the variance."""
    z = standardised(rates.astype(float))
    variances = np.linalg.eigvalsh(z @ z.T if len(z) < z.shape[1] else z.T @ z)[::-1]
    variances = variances[variances > 1e-12 * variances[0]]
    shares = np.sqrt(variances) / np.sqrt(variances).sum()
    return {
        "effective_rank": float(np.exp(-(shares * np.log(shares)).sum())),
        "components_95": float(np.searchsorted(np.cumsum(variances), 0.95 * variances.sum()) + 1),
    }


def likeness(rates: FloatArray, others: FloatArray) -> dict[str, float]:
    """Each unit's best correlation with one of the `others`, as a median; and that of the two Gram matrices."""
    z, other = standardised(rates.astype(float)), standardised(others.astype(float))
    own, theirs = ((one @ one.T)[np.triu_indices(len(one), 1)] for one in (z, other))
    best = (z.T @ other).max(1) / len(z)
    return {"unit_match": float(np.median(best)), "geometry_match": float(correlation(own, theirs))}
