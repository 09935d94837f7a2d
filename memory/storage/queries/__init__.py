"""The queries of a tenant's graph, as snapshot methods, with one module for each feature.

Add a query to its feature's class. If a rule needs it, also declare it in `memory.domain.snapshot.Snapshot`.
"""

from memory.storage.queries.beliefs import BeliefQueries
from memory.storage.queries.dependencies import DependencyQueries
from memory.storage.queries.facts import FactQueries
from memory.storage.queries.fulltext import FullTextQueries
from memory.storage.queries.inbox import InboxQueries
from memory.storage.queries.jobs import JobQueries
from memory.storage.queries.leases import LeaseQueries
from memory.storage.queries.ranking import RankingQueries
from memory.storage.queries.recall import RecallQueries
from memory.storage.queries.sources import SourceQueries
from memory.storage.queries.values import ValueQueries


class GraphQueries(
    BeliefQueries,
    DependencyQueries,
    FactQueries,
    FullTextQueries,
    InboxQueries,
    JobQueries,
    LeaseQueries,
    RankingQueries,
    RecallQueries,
    SourceQueries,
    ValueQueries,
):
    """A snapshot with every query. It is the base of `Reader` and `WriteCache`."""
