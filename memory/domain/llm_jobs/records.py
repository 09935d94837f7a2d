"""Records of jobs for a language model, or for its rule-based fallback.

Each is stored before any model is called, so an unfinished job can be found and completed without the model.
"""

from typing import Literal

from msgspec import field

from memory.domain.records import FrozenStruct, Record, TextRef

TurnTask = Literal["ask", "investigate", "update", "answer"]


class Authorship(FrozenStruct, frozen=True):
    """What produced a result. `model` is None for the fallback, with a `fallback_reason` if a model was configured."""

    model: str | None = None
    fallback_reason: str | None = field(name="instead", default=None)


class Observation(Record, frozen=True):
    """A text from which to extract the report with the id `report`. `spans` locates each of `facts` in the text.

    `content_digest` detects a resend. It is None after a redaction, and then any resend of the id is a duplicate.
    """

    id: str
    n: int
    seq: int
    at: int
    report: str
    writer: str
    subject: str
    text: int
    source: str | None = None
    epoch: int | None = None
    observed_at: int | None = None
    author: Authorship | None = None
    facts: tuple[str, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    dropped: int = 0
    content_digest: str | None = field(name="content", default=None)

    @property
    def key(self) -> str:
        return self.id


class Citation(FrozenStruct, frozen=True):
    """Something that an answer relies on, and its `state` when the author read it.

    The `id` of a `lead` is its subject. The `state` of a `subject` or of the `inbox` is a seq.
    """

    kind: Literal["fact", "approval", "alert", "lead", "subject", "inbox"]
    id: str
    state: str


class ToolCall(FrozenStruct, frozen=True):
    """A read that an answer relies on. `arguments` is an index into the texts of the answer's event."""

    tool: str
    arguments: int
    digest: str


class RuleInputs(FrozenStruct, frozen=True):
    """What a rule-based answer was built from, besides the question and its time. `subject` is the implied subject."""

    subject: str | None = None


class ChatTurn(Record, frozen=True):
    """A request and its answer. `session` is the id of the session's first turn.

    A rule-based answer to a question has `rule_inputs`, and any other answer has `tool_calls`.
    """

    id: str
    n: int
    seq: int
    at: int
    session: str
    task: TurnTask
    asker: str
    question: int | None = None
    subject: str | None = None
    author: Authorship | None = None
    answer: TextRef | None = None
    answered_at: int | None = None
    cites: tuple[Citation, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    rule_inputs: RuleInputs | None = None

    @property
    def key(self) -> str:
        return self.id

    @property
    def text_refs(self) -> list[TextRef]:
        """The references to the question, the answer and the arguments of `tool_calls`."""
        refs = [] if self.question is None else [(self.seq, self.question)]
        if self.answer:
            refs += [self.answer, *((self.answer[0], call.arguments) for call in self.tool_calls)]
        return refs


class TurnCitations(Record, frozen=True):
    """The facts that a turn's answer cites, for creating CITES edges.

    Edges are created only with a new record, and a turn is created before it is answered.
    """

    turn: str
    facts: tuple[str, ...]

    @property
    def key(self) -> str:
        return self.turn


type LlmJob = Observation | ChatTurn
