"""The client's exceptions."""

from typing import Any


class CordonError(Exception):
    pass


class Unreachable(CordonError):
    """No response arrived. A write may or may not have been applied, and is safe to retry with the same id."""


class Refused(CordonError):
    """The server rejected the request. `problem` is the response body."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status: int = problem["status"]
        self.code: str = problem["code"]

    def __str__(self) -> str:
        return f"{self.code}: {self.problem['detail']}"


class Held(Refused):
    """Another agent leads the subject."""

    @property
    def holder(self) -> str:
        return str(self.problem["holder"])


class Finished(Refused):
    """The subject's work is finished, and `reopen` was not set."""


class Fenced(Refused):
    """The lease has ended."""


class Denied(CordonError):
    """A gated call did not run. The message is written for a model. `approval` and `rule` are set if they are known."""

    def __init__(self, tool: str, reason: str, approval: str | None = None, rule: str | None = None) -> None:
        super().__init__(tool, reason, approval, rule)
        self.tool, self.reason, self.approval, self.rule = tool, reason, approval, rule

    def __str__(self) -> str:
        return f"This call to {self.tool} was denied and did not run. {self.reason}"


class BadGrant(CordonError):
    """A grant is malformed or expired, or has the wrong signature or tenant."""


class BadEvidence(CordonError):
    """An evidence document is malformed or edited, or has an unknown key or the wrong tenant."""


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def build_error(problem: dict[str, Any]) -> Refused:
    return {"held": Held, "finished": Finished, "fenced": Fenced}.get(problem["code"], Refused)(problem)
