"""Measured dissimilarities between stimuli: one matrix, or the mean of one for each subject."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from natsort import natsorted

from neurosim.errors import NeurosimError
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.matrix_tables import read_table_matrices
from neurosim.io.recordings.matrix_variables import read_variable_matrices
from neurosim.io.recordings.roles import Role, split_name
from neurosim.io.recordings.sources import Source, is_path, open_source
from neurosim.io.recordings.square_matrices import MatchedMatrix
from neurosim.io.tables.text_table import TextTable
from neurosim.io.variables import VariableFile, split_part, wrap_array
from neurosim.model.arrays import FloatArray, Scalar
from neurosim.model.recordings import mean_of_present

_DISSIMILARITY_WORD = re.compile(r"rdms?|dsms?|dist(ances?)?|dissim\w*|crossnobis|ldc|euclid\w*|mahal\w*")
_SIMILARITY_WORD = re.compile(r"rsms?|sims?|similarit(y|ies)|corr\w*|r|rho|cov\w*|kernel|cosine|confusions?")
_MAX_NEGATIVE_FRACTION = 0.25  # of a cross-validated distance
_MAX_SKEWNESS_Z = 4
_SKEWNESS_SAMPLE_SIZE = 500


def read_dissimilarities(source: Source, context: ReadContext) -> tuple[FloatArray, dict[str, Scalar]]:
    """Return (stimulus, stimulus), with NaN for pairs that are not given, and the notes for the summary."""
    stimulus_count = len(context.shown)
    total = np.zeros((stimulus_count, stimulus_count))
    counts = np.zeros(total.shape, int)
    notes: dict[str, Scalar] = {}
    for index, matrix in enumerate(_read_matrices(source, context)):
        values = _convert_to_dissimilarities(matrix, context)
        pairs = np.ix_(matrix.stimulus_indices, matrix.stimulus_indices)
        total[pairs] += np.nan_to_num(values)
        counts[pairs] += np.isfinite(values)
        notes["matched"] = matrix.method
        if index:
            notes["matrices_averaged"] = index + 1
    return total / np.where(counts, counts, np.nan), notes


def _read_matrices(source: Source, context: ReadContext) -> Iterator[MatchedMatrix]:
    if is_path(source) and split_part(source)[0].is_dir():
        paths = natsorted(path for path in Path(source).iterdir() if not path.name.startswith("."))
        if not paths:
            raise NeurosimError(f"{source}: is an empty directory. Give a matrix, or one file for each subject.")
        for path in paths:
            yield from _read_matrices(path, context)
        return
    with open_source(source, "rdm", context, context.options.variable) as (contents, selector):
        if isinstance(contents, TextTable):
            name = split_part(source)[0].stem if is_path(source) else "rdm"
            if any(contents.names) or any(map(contents.is_text_column, contents.columns)):
                yield from read_table_matrices(contents, name, selector, context)
                return
            variable = wrap_array(contents.source_name, name, contents.read_numbers(contents.columns))
            yield from read_variable_matrices(VariableFile(contents.source_name, {name: variable}), selector, context)
        else:
            yield from read_variable_matrices(contents, selector, context)


def _convert_to_dissimilarities(matrix: MatchedMatrix, context: ReadContext) -> FloatArray:
    """Return a symmetric matrix with a zero diagonal. Similarities become 1 minus their value, if an option says so."""
    from scipy.spatial.distance import squareform

    values = matrix.values
    upper_indices = np.triu_indices(len(values), 1)
    halves = [half for half in (values[upper_indices], values.T[upper_indices]) if np.nan_to_num(half).any()]
    if not halves:
        raise NeurosimError(f"{matrix.source_name}: holds no dissimilarities above 0. Check the file.")
    pairs = np.where(np.isnan(halves[0]), halves[-1], halves[0])
    if (np.abs(pairs - halves[-1]) > 1e-3 * np.nanstd(pairs) + 1e-5 * np.abs(pairs)).any():
        raise NeurosimError(f"{matrix.source_name}: is not symmetric. Average it with its transpose, or give one half.")
    if len(values) > 4 and np.array_equal(np.sort(np.unique(pairs, return_counts=True)[1]), np.arange(1, len(values))):
        raise NeurosimError(
            f"{matrix.source_name}: {matrix.name} holds the stimulus numbers of a list of pairs. Save a table with the "
            "columns stimulus_a, stimulus_b and distance."
        )
    role = context.find_assigned_role(matrix.name, matrix.name.rpartition("/")[2])
    if role == Role.SIMILARITY:
        context.log.record_role(matrix.name, Role.SIMILARITY, "subtracted from 1")
        return squareform(1 - pairs)
    evidence = "" if role == Role.DISSIMILARITY else _find_similarity_evidence(matrix, pairs)
    if evidence:
        raise NeurosimError(
            f"{matrix.source_name}: {matrix.name} {evidence}, so it may hold similarities. Give "
            f"--columns similarity={matrix.name}, or --columns dissimilarity={matrix.name}."
        )
    return squareform(pairs)


def _find_similarity_evidence(matrix: MatchedMatrix, pairs: FloatArray) -> str:
    diagonal = np.diag(matrix.values)
    if (diagonal > np.nanmean(pairs)).all() and diagonal.any():
        return "is largest on its diagonal"
    words = split_name(matrix.name)
    is_named_distance = any(map(_DISSIMILARITY_WORD.fullmatch, words))
    if not is_named_distance and any(map(_SIMILARITY_WORD.fullmatch, words)):
        return "is named like a similarity"
    negative_fraction = (pairs < -1e-6).sum() / np.isfinite(pairs).sum()
    if negative_fraction > (_MAX_NEGATIVE_FRACTION if is_named_distance else 0):
        return f"has {negative_fraction:.0%} negative values"
    if _compute_skewness_z(pairs) > _MAX_SKEWNESS_Z:
        return "is largest for stimuli whose rows are alike"
    return ""


def _compute_skewness_z(pairs: FloatArray) -> float:
    """Return the skewness of the eigenvalues of the double-centred matrix, as a z score under independent noise.

    Similarities of points have a few large positive eigenvalues, and their distances a few large negative ones.
    """
    from scipy.spatial.distance import squareform

    matrix = squareform(pairs)[:_SKEWNESS_SAMPLE_SIZE, :_SKEWNESS_SAMPLE_SIZE]
    np.fill_diagonal(matrix, np.nan)
    for axis in 0, 1:
        matrix = matrix - np.expand_dims(mean_of_present(matrix, axis), axis)
    matrix = np.nan_to_num(matrix + matrix.T)
    variance = (matrix**2).mean()
    if not variance:
        return 0
    return float((matrix @ matrix * matrix).sum() / math.sqrt(6 * len(matrix) ** 3 * variance**3))
