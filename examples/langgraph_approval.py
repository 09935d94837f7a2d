"""A LangGraph agent whose tool calls wait for Cordon's rules, or for a person in its inbox.

pip install "./client[langchain]" langchain-openai
CORDON_TOKEN=... python examples/langgraph_approval.py openai:gpt-5 "Roll checkout back to release 411."
"""

import sys

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel

from cordon_client.langchain import CordonMiddleware


def roll_back(service: str, release: int) -> str:
    """Roll a service back to an earlier release."""
    return f"Rolled {service} back to {release}."


def run_agent(model: BaseChatModel | str, prompt: str) -> str:
    agent = create_agent(model, [roll_back], middleware=[CordonMiddleware()])
    return str(agent.invoke({"messages": [{"role": "user", "content": prompt}]})["messages"][-1].text)


if __name__ == "__main__":
    print(run_agent(sys.argv[1], sys.argv[2]))
