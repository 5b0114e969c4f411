"""The base of everything that users write in TOML: frozen, strict about keys, with one-line errors."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from neurosim.errors import NeurosimError, suggest

T = TypeVar("T")

Several = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
"""A list, which may be written as a single value."""

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: re.findall(r"[^\s,\[\]]+", value) if isinstance(value, str) else value),
]
"""A list of names, which may be written as one text with commas."""


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise PydanticCustomError("unknown_key", "{hint}", {"key": key, "hint": suggest(key, cls.model_fields)})
        return given

    @classmethod
    def parse(cls, given: Mapping[str, Any], origin: str) -> Self:
        """Validate `given`, blaming `origin` for the first fault."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise NeurosimError(f"{origin}: {_explain(error.errors()[0], given)}") from None


def _keys(error: ErrorDetails, given: Any) -> Iterator[str]:
    """The faulty key's path as the user wrote it, without the names that pydantic gives to a union's members."""
    for step in error["loc"]:
        if (isinstance(given, Mapping) and step in given) or (isinstance(given, list) and isinstance(step, int)):
            given = given[step]  # type: ignore[index]
            yield str(step)
    if error["type"] == "missing":
        yield str(error["loc"][-1])


def _explain(error: ErrorDetails, given: Mapping[str, Any]) -> str:
    keys, context = list(_keys(error, given)), error.get("ctx", {})
    tag = ".".join([*keys, context.get("discriminator", "").strip("'")])
    match error["type"]:
        case "unknown_key":
            return f"{'.'.join([*keys, context['key']])} is not a known key. {error['msg']}"
        case "missing":
            return f"{'.'.join(keys)} is missing. Add it."
        case "union_tag_not_found":
            return f"{tag} is missing. Add it, or check the spelling of {'.'.join(keys)}."
        case "union_tag_invalid":
            return f"{tag} is {context['tag']!r}. Choose from {context['expected_tags']}."
        case "value_error":
            return ".".join([*keys, str(context["error"])])
    return f"{'.'.join(keys)} is {error['input']!r}. {error['msg']}."
