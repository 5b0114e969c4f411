"""Published findings, and whether the model's agree."""

import itertools
import math
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from neurosim.errors import NeurosimError
from neurosim.model.arrays import Scalar
from neurosim.model.description import Description, Several
from neurosim.model.result import Verdict, bound_sign

Bound = Annotated[float, Field(allow_inf_nan=True)]


class Claim(Description):
    """Holds if the intervals of the summary's `keys` lie `between` two values, or else if they rise without meeting.

    One key without a range is only reported, beside the monkey's value and the published model's.
    The keys of an `optional` claim need not be among those that its protocol can produce.
    """

    text: str
    source: str = ""
    keys: Several[str]
    between: tuple[Bound, Bound] | None = None
    monkey: float | str = ""
    published: float | str = ""
    optional: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.between and not self.between[0] <= self.between[1]:
            raise ValueError("between must give the lower end first.")
        return self

    def find_unknown_key(self, key_patterns: Sequence[str]) -> str | None:
        """Return the first of `keys` that matches none of the glob `key_patterns`, unless the claim is optional."""
        unknown = (key for key in self.keys if not any(fnmatchcase(key, pattern) for pattern in key_patterns))
        return None if self.optional else next(unknown, None)

    def judge(self, summary: Mapping[str, Scalar]) -> Verdict:
        monkey, published = (
            value if isinstance(value, str) else f"{value:g}" for value in (self.monkey, self.published)
        )
        stated = {"claim": self.text, "source": self.source, "monkey": monkey, "published": published}
        if any(key not in summary or f"{key}_low" not in summary for key in self.keys):
            return Verdict(**stated, expected=self._expected(), measured="", outcome="not tested")
        bounds = [bound_sign(summary.get(f"{key}_share_at_edge", 0)) for key in self.keys]
        measured = ", ".join(f"{bound}{summary[key]:.3g}" for bound, key in zip(bounds, self.keys, strict=True))
        return Verdict(**stated, expected=self._expected(), measured=measured, outcome=self._outcome(summary, bounds))

    def _expected(self) -> str:
        if not self.between:
            return "rising" if len(self.keys) > 1 else ""
        low, high = self.between
        return (
            f"over {low:g}" if high == math.inf else f"under {high:g}" if low == -math.inf else f"{low:g} to {high:g}"
        )

    def _outcome(
        self, summary: Mapping[str, Scalar], bounds: list[str]
    ) -> Literal["holds", "fails", "reported", "undecided"]:
        """Whole intervals decide. That of a lower bound has no upper end."""
        spans = [
            (float(summary[f"{key}_low"]), math.inf if bound else float(summary[f"{key}_high"]))
            for key, bound in zip(self.keys, bounds, strict=True)
        ]
        if self.between:
            least, most = self.between
            holds = all(least <= low and high <= most for low, high in spans)
            fails = any(high < least or low > most for low, high in spans)
        elif len(spans) > 1:
            holds = all(lower[1] < higher[0] for lower, higher in itertools.pairwise(spans))
            fails = any(lower[0] >= higher[1] for lower, higher in itertools.pairwise(spans))
        else:
            return "reported"
        return "holds" if holds else "fails" if fails else "undecided"


def validate_claim_keys(claims: Sequence[Claim], key_patterns: Sequence[str], source_name: str) -> None:
    """Raise an error for a claim on a key that matches none of the glob `key_patterns`."""
    for claim in claims:
        key = claim.find_unknown_key(key_patterns)
        if key is None:
            continue
        examples = [pattern.replace("day_*", "day_<day>").replace("*", "<layer>") for pattern in key_patterns]
        nearest = get_close_matches(key, examples, n=3, cutoff=0)
        remedy = f"The nearest keys are {', '.join(nearest)}" if nearest else "Add a measure"
        raise NeurosimError(f"{source_name}: claims name {key}, which this protocol does not measure. {remedy}.")
