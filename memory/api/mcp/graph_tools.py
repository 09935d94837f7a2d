"""MCP tools for graph queries and changes of belief."""

from pydantic import BaseModel

from memory.api.mcp.results import TruncatedValue
from memory.api.mcp.tool import Tool
from memory.services import belief_changes, subject_queries
from memory.services.schemas import Page


class PathFact(BaseModel):
    fact: str
    subject: str
    predicate: str
    value: TruncatedValue
    stale: bool


class SubjectMatch(subject_queries.SubjectMatch):
    subject: TruncatedValue


class SubjectMatches(Page[SubjectMatch]):
    facts: list[PathFact]


class BeliefChange(belief_changes.BeliefChangeView):
    before: TruncatedValue
    after: TruncatedValue


class BeliefChanges(Page[BeliefChange]):
    seq: int


TOOLS = (
    Tool(
        "query_subjects",
        "Find subjects by believed values (`where`), and `follow` predicates whose values name subjects. "
        "Owners of what x depends on: start x, follow depends_on then owner.",
        subject_queries.SubjectGraphQuery,
        SubjectMatches,
        subject_queries.query_subjects,
    ),
    Tool(
        "changes",
        "Changes of belief `since` a time or `after` a seq, oldest first. Continue until `next` is null.",
        belief_changes.ChangeQuery,
        BeliefChanges,
        belief_changes.list_changes,
    ),
)
