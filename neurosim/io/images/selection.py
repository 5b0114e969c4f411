"""Which variable of a MATLAB, HDF5 or .npz file holds the images, and which their ids."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath, PurePosixPath
from typing import Any

import numpy as np
from natsort import natsorted
from numpy.typing import NDArray

from neurosim.errors import NeurosimError, format_name_list
from neurosim.io.images.decoder import Contents, Decoder, DescriptionRow
from neurosim.io.images.pixels import MIN_SIDE_PX, Raster
from neurosim.io.images.stacks import ImageStack, StackDecoder
from neurosim.io.tables.cells import normalize_column_name

# In order of precedence.
_ID_KEYS = (
    ("id", "ids", "stimulus_id", "stimulus_ids", "image_id", "image_ids"),
    ("name", "names", "image_name", "image_names", "stimulus_name", "stimulus_names"),
    ("file", "files", "filename", "filenames", "file_name", "file_names"),
)
_NUMBER_KEYS = (*_ID_KEYS[0], "stimulus", "stim", "stimulus_number", "image_number", "number", "numbers")


@dataclass(frozen=True)
class StoredVariable:
    """A variable that holds images if it has `stacks`, and can hold ids if it has a `vector_length`.

    `defect` says why the images cannot be used as they are.
    """

    name: str
    description: str
    stacks: Sequence[ImageStack] = ()
    defect: str = ""
    vector_length: int = 0
    is_text: bool = False
    read_vector: Callable[[], NDArray[Any]] = lambda: np.empty(0)

    @property
    def image_count(self) -> int:
        return sum(stack.image_count for stack in self.stacks)

    @property
    def is_matrix(self) -> bool:
        return len(self.stacks) == 1 and len(self.stacks[0].shape) == 2

    @property
    def parent(self) -> PurePosixPath:
        return PurePosixPath(self.name).parent

    @property
    def key(self) -> str:
        return normalize_column_name(PurePosixPath(self.name).name)


class VariableDecoder(Decoder):
    """`selector` is IMAGES or IMAGES,IDS. IMAGES is a variable, or a group that has one variable for each image.

    ALL stands for the whole file as such a group.
    """

    def __init__(self, label: str, variables: Sequence[StoredVariable], selector: str | None) -> None:
        super().__init__(label)
        self._variables = variables
        self._file_name = PurePath(label).name
        self._images_selector, _, self._ids_selector = (selector or "").partition(",")

    def list_contents(self) -> Contents:
        return self._stack_decoder.list_contents()

    def decode_image(self, index: int) -> Raster:
        return self._stack_decoder.decode_image(index)

    def describe_parts(self) -> list[DescriptionRow]:
        candidates = self._list_image_candidates()
        is_settled = len(candidates) == 1 or self._is_selected_group(candidates)
        roles = {variable.name: "image" if is_settled else "candidate" for variable in candidates}
        if len(candidates) == 1:
            id_candidates = self._list_id_candidates(candidates[0])
            roles |= {variable.name: "ids" if len(id_candidates) == 1 else "candidate" for variable in id_candidates}
        return [
            (variable.name, roles.get(variable.name, "ignored"), variable.description) for variable in self._variables
        ]

    @cached_property
    def _stack_decoder(self) -> StackDecoder:
        candidates = self._list_image_candidates()
        if self._is_selected_group(candidates):
            members = natsorted(candidates, key=lambda variable: variable.name)
            return StackDecoder(
                self.label, [member.stacks[0] for member in members], [member.name for member in members]
            )
        if not candidates:
            named = f" named {self._images_selector}" if self._images_selector else ""
            contents = format_name_list(f"{variable.name} ({variable.description})" for variable in self._variables)
            raise NeurosimError(
                f"{self.label}: holds no images{named}, only {contents or 'a header'}. Name a variable of images with "
                f"at least {MIN_SIDE_PX} pixels a side, as in {self._file_name}:NAME."
            )
        if len(candidates) > 1:
            names = format_name_list((variable.name for variable in candidates), 8)
            are_single = all(variable.image_count == 1 for variable in candidates)
            alternative = f", or use {self._file_name}:ALL for all" if are_single else ""
            raise NeurosimError(
                f"{self.label}: any of {names} could be the images. "
                f"Name the variable, as in {self._file_name}:{candidates[0].name}{alternative}."
            )
        (images,) = candidates
        if images.defect:
            raise NeurosimError(f"{self.label}: {images.defect}")
        return StackDecoder(self.label, images.stacks, self._read_ids(images))

    def _list_image_candidates(self) -> list[StoredVariable]:
        candidates = [variable for variable in self._variables if variable.stacks]
        if self._images_selector not in ("", "ALL"):
            candidates = _match_name(candidates, self._images_selector)
        if self._is_selected_group(candidates):
            return candidates
        # A matrix beside a stack or a colour image is responses, a mask or the like.
        return [variable for variable in candidates if not variable.is_matrix] or candidates

    def _is_selected_group(self, candidates: list[StoredVariable]) -> bool:
        are_single = len(candidates) > 1 and all(variable.image_count == 1 for variable in candidates)
        return are_single and bool(self._images_selector) and not self._ids_selector

    def _list_id_candidates(self, images: StoredVariable) -> list[StoredVariable]:
        vectors = [variable for variable in self._variables if variable.vector_length == images.image_count]
        if self._ids_selector:
            return _match_name(vectors, self._ids_selector)
        # A group with images of its own names those, and not the images of another group.
        other_groups = {variable.parent for variable in self._variables if variable.image_count > 1} - {images.parent}
        vectors = [variable for variable in vectors if variable.parent not in other_groups]
        texts = [variable for variable in vectors if variable.is_text]
        tiers = [[variable for variable in texts if variable.key in keys] for keys in _ID_KEYS]
        if images.image_count > 1:
            tiers.append([variable for variable in vectors if variable.key in _NUMBER_KEYS and _is_unique(variable)])
            tiers.append([variable for variable in texts if _is_unique(variable)])
        tier = next((tier for tier in tiers if tier), [])
        return [variable for variable in tier if variable.parent == images.parent] or tier

    def _read_ids(self, images: StoredVariable) -> list[str] | None:
        candidates = self._list_id_candidates(images)
        if self._ids_selector and not candidates:
            raise NeurosimError(
                f"{self.label}: has no vector {self._ids_selector} with an id for each of the {images.image_count} "
                f"images. Name one, as in {self._file_name}:{images.name},IDS."
            )
        if not candidates:
            return None
        ids, *alternatives = map(_format_ids, candidates)
        if any(alternative != ids for alternative in alternatives):
            raise NeurosimError(
                f"{self.label}: any of {format_name_list(variable.name for variable in candidates)} could be the ids. "
                f"Name the variable, as in {self._file_name}:{images.name},{candidates[0].name}."
            )
        if not _is_unique(candidates[0]):
            example = "" if "" in ids else Counter(ids).most_common(1)[0][0]
            raise NeurosimError(
                f"{self.label}: {candidates[0].name} has duplicates or blanks, such as {example!r}. Give each image "
                f"its own id, or name another vector, as in {self._file_name}:{images.name},IDS."
            )
        return ids


def _match_name(variables: list[StoredVariable], selector: str) -> list[StoredVariable]:
    """Return the variable whose full name is `selector`, or else those whose path contains it."""
    name = selector.strip("/")
    exact_matches = [variable for variable in variables if variable.name == name]
    return exact_matches or [variable for variable in variables if f"/{name}/" in f"/{variable.name}/"]


def _format_ids(variable: StoredVariable) -> list[str]:
    values = variable.read_vector().ravel().tolist()
    return [str(int(value) if isinstance(value, float) and value.is_integer() else value).strip() for value in values]


def _is_unique(variable: StoredVariable) -> bool:
    return len(set(_format_ids(variable)) - {""}) == variable.vector_length
