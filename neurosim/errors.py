"""The exception that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class NeurosimError(Exception):
    """Bad input or an impossible request. The message is one line: the file, the cause and the remedy."""


class BadImage(NeurosimError):
    """One image of several cannot be used."""


class Stopped(NeurosimError):
    """The disk or the cluster has failed, so no other part of the job can go on."""


def suggest(given: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or else all of them."""
    names = list(choices)
    close = get_close_matches(given.lower(), names, n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(names)}."


def format_name_list(names: Iterable[object], max_count: int = 4) -> str:
    """Join the first `max_count` of `names` with commas, and count the others."""
    texts = [str(name)[:80] for name in names]
    joined = ", ".join(texts[:max_count])
    return joined if len(texts) <= max_count else f"{joined} and {len(texts) - max_count} more"
