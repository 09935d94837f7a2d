"""The errors with which a request is refused, each with its HTTP status."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from itertools import islice
from typing import Any, Self


class DomainError(Exception):
    """A refused request, with a machine-readable `code`, a human-readable `detail` and `extra` response fields."""

    status: int

    def __init__(self, code: str, detail: str, **extra: object) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.extra = extra

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call `__init__` with `args`, which do not match its parameters.
        return Exception.__new__, (type(self), *self.args), self.__dict__

    def to_problem_details(self) -> dict[str, object]:
        """Return the error as an RFC 9457 problem details object."""
        title = HTTPStatus(self.status).phrase
        return {"title": title, "status": self.status, "code": self.code, "detail": self.detail, **self.extra}


class UnauthenticatedError(DomainError):
    status = 401


class ForbiddenError(DomainError):
    status = 403


class NotFoundError(DomainError):
    status = 404

    def __init__(self, resource_name: str) -> None:
        super().__init__("not_found", f"There is no such {resource_name}.")


class ConflictError(DomainError):
    status = 409


class PayloadTooLargeError(DomainError):
    status = 413


class InvalidInputError(DomainError):
    status = 422

    def __init__(self, field_errors: dict[str, str]) -> None:
        """`field_errors` maps each invalid field to its error message."""
        detail = "; ".join(f"{field}: {message}" for field, message in field_errors.items())
        errors = [{"field": field, "message": message} for field, message in field_errors.items()]
        super().__init__("invalid", detail, errors=errors)
        self.field_errors = field_errors

    @classmethod
    def from_pydantic(cls, errors: Iterable[Mapping[str, Any]], default_field: str = "body") -> Self:
        """Convert the first 10 Pydantic `errors`. One with no location is reported under `default_field`."""
        return cls(
            {
                ".".join(map(str, error["loc"]))[:300] or default_field: error["msg"].removeprefix("Value error, ")
                for error in islice(errors, 10)
            }
        )


class TooManyRequestsError(DomainError):
    status = 429


class UnavailableError(DomainError):
    status = 503

    def __init__(self, detail: str = "The database cannot be reached. It is safe to send this again.") -> None:
        super().__init__("unavailable", detail)
