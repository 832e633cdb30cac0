"""Reading the values of options."""

from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

from cyclopts import Parameter

from cubake.errors import InputError, Location
from cubake.spec.model import InvalidValue

T = TypeVar("T")
Repeated = Annotated[list[str], Parameter(metavar="TEXT", json_list=False)]


def split(values: Sequence[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def parsed(option: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except InvalidValue as mistake:
        raise InputError(str(mistake), mistake.hint, Location(option)) from None
