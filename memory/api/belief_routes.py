"""`GET /beliefs`. Reading one subject's current beliefs is the most frequent call, so concurrent ones are batched."""

from memory.api.batched_reads import run_batched_read
from memory.api.reads import run_read
from memory.services import beliefs
from memory.services.beliefs import BeliefQuery, BeliefView
from memory.services.caller import Caller
from memory.services.routes import route
from memory.services.schemas import Page


@route("GET /beliefs", tag="knowledge")
async def list_beliefs(caller: Caller, query: BeliefQuery) -> Page[BeliefView]:
    """List current or past beliefs. An absent predicate is unknown."""
    if query.subject and query.at_seq is query.known_at is query.valid_at is None:
        return await run_batched_read(caller, beliefs.list_current_beliefs, query)
    return await run_read(caller, beliefs.list_beliefs, caller, query)
