"""Data recorded with a step's checks: its narration, the authors of its text, and the swarm's site choices."""

from pydantic import BaseModel, Field


class Choice(BaseModel):
    team: str
    attempt: int
    site: str
    reason: str
    written_by: str
    lost_to: str | None = Field(description="The team that had taken the site first.")


class Journal(BaseModel):
    """A step sets `narration` if what happened depends on what a person did. It replaces `Step.narration`."""

    narration: str | None = None
    authors: list[str] = []
    choices: list[Choice] = []

    def add_author(self, author: str) -> None:
        if author not in self.authors:
            self.authors.append(author)
