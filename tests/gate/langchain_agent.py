"""A LangChain agent with a scripted model. As a program, it starts or resumes a run in a SQLite checkpoint file."""

import json
import sys

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from cordon_client.langchain import CordonMiddleware
from tests.gate.refund_tool import refund

PROMPT = {"messages": [("user", "Refund the orders.")]}
CONFIG = {"configurable": {"thread_id": "1"}}


class ScriptedChatModel(BaseChatModel):
    """Calls `tool_name` with each item of each of `turns`, and then returns the tools' results as JSON."""

    turns: list[list[dict]]
    tool_name: str = "refund"

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        turn_index = sum(isinstance(message, AIMessage) for message in messages)
        if turn_index < len(self.turns):
            calls = [
                {"name": self.tool_name, "args": args, "id": f"call_{n}"}
                for n, args in enumerate(self.turns[turn_index])
            ]
            reply = AIMessage("", tool_calls=calls)
        else:
            reply = AIMessage(json.dumps([message.text for message in messages if isinstance(message, ToolMessage)]))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def create_refund_agent(middleware, *turns, checkpointer=None):
    return create_agent(ScriptedChatModel(turns=turns), [refund], middleware=[middleware], checkpointer=checkpointer)


def parse_results(state):
    return json.loads(state["messages"][-1].text)


if __name__ == "__main__":
    checkpoint_path, mode = sys.argv[1:]
    with SqliteSaver.from_conn_string(checkpoint_path) as saver:
        turn = [{"order_id": "1", "amount": 100}]
        agent = create_refund_agent(CordonMiddleware(pause=mode == "pause"), turn, checkpointer=saver)
        state = agent.invoke(None if agent.get_state(CONFIG).next else PROMPT, CONFIG, durability="sync")
        print(state["__interrupt__"][0].value["approval"] if "__interrupt__" in state else parse_results(state)[0])
