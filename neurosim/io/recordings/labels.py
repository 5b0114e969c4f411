"""Labels of stimuli, neurons and trials, as text."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from natsort import index_natsorted
from numpy.typing import NDArray

from neurosim.model.arrays import IntArray, Table

type Labels = NDArray[np.object_]

_INTEGER = re.compile(r"\d+([.,]0*)?")
_EXPONENT_FORM = re.compile(r"^-?\d\.\d+e\+0\d$")


def encode_labels(values: NDArray[Any]) -> tuple[list[Any], IntArray]:
    """Return the distinct values in order of first occurrence, and the index of each value among them."""
    entries = values.ravel().tolist()
    codes = {value: code for code, value in enumerate(dict.fromkeys(entries))}
    indices = np.fromiter(map(codes.__getitem__, entries), int, len(entries))
    return list(codes), indices.reshape(values.shape)


def convert_to_labels(values: NDArray[Any]) -> Labels:
    """Return a vector of text in which 12, 12.0 and 1.2e+01 are equal."""
    distinct, indices = encode_labels(values.ravel())
    texts = [_EXPONENT_FORM.sub(lambda match: f"{float(match[0]):.12g}", str(value).strip()) for value in distinct]
    return np.array([re.sub(r"^(-?\d+)[.,]0+$", r"\1", text) for text in texts], object)[indices]


def join_labels(columns: Sequence[NDArray[Any]]) -> Labels:
    """Join the labels of several columns with /."""
    joined = convert_to_labels(columns[0])
    for column in columns[1:]:
        joined = joined + "/" + convert_to_labels(column)
    return joined


def normalize_label(label: str) -> str:
    """Remove the differences that arise when a label is typed again."""
    return unicodedata.normalize("NFKC", label).casefold().strip(" .")


def encode_in_natural_order(labels: NDArray[Any]) -> tuple[Labels, IntArray]:
    """Return the distinct labels, with 2 before 10, and the index of each label among them."""
    distinct, indices = encode_labels(labels)
    order = np.array(index_natsorted(distinct), int)
    return np.array(distinct, object)[order], np.argsort(order)[indices]


def parse_integer(label: str) -> int | None:
    return int(re.split("[.,]", label)[0]) if _INTEGER.fullmatch(label) else None


def sort_counter(labels: Sequence[str] | NDArray[Any]) -> IntArray | None:
    """Return the order that sorts `labels` if they are the integers from 0 or 1, each once. Otherwise return None."""
    if not len(labels) or not all(_INTEGER.fullmatch(label) for label in labels):
        return None
    numbers = np.array([parse_integer(label) for label in labels])
    is_counter = numbers.min() < 2 and (np.diff(np.sort(numbers)) == 1).all()
    return np.argsort(numbers) if is_counter else None


def collapse_constant_columns(columns: Mapping[str, NDArray[Any]], owners: IntArray, owner_count: int) -> Table:
    """Return those `columns` that are constant within each stimulus or neuron in `owners`, with one row for each."""
    collapsed = {}
    for key, column in columns.items():
        labels = convert_to_labels(column)
        values = np.full(owner_count, "", object)
        values[owners] = labels
        if (values[owners] == labels).all():
            collapsed[key] = values
    return collapsed
