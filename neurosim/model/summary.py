"""The keys of a flat summary. Users name conditions, layers and measures, so two findings can produce one key."""

from collections import Counter
from collections.abc import Iterable, Mapping, MutableMapping

from neurosim.errors import NeurosimError
from neurosim.model.arrays import Scalar

QUALIFIER_SUFFIXES = ("_low", "_high", "_share_at_edge")


def extend_summary(summary: MutableMapping[str, Scalar], entries: Mapping[str, Scalar]) -> None:
    """Add `entries` to `summary`. A key that both have is an error."""
    for key in entries:
        if key in summary:
            raise NeurosimError(_describe_duplicate(key))
    summary.update(entries)


def validate_distinct_keys(estimate_keys: Iterable[str], source_name: str) -> None:
    """Raise an error if one of `estimate_keys` equals another, or a key of another's interval."""
    counts = Counter(key + suffix for key in estimate_keys for suffix in ("", *QUALIFIER_SUFFIXES))
    for key, count in counts.items():
        if count > 1:
            raise NeurosimError(f"{source_name}: {_describe_duplicate(key.replace('*', '<layer>'))}")


def _describe_duplicate(key: str) -> str:
    if key.endswith(("_low", "_high")):
        stem, _, name = key.rpartition("_")
        return (
            f"the summary key {key} would hold both a finding and an interval bound of {stem}. "
            f"Rename the condition, class or measure whose name ends in {name}, for example to {name}_level."
        )
    return f"two findings would have the summary key {key}. Rename the condition, class, measure or layer in that key."
