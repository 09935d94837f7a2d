"""One function per way to attach the gate. Each makes `calls` to the refund tool in parallel, and returns the result
of each as the model (or the caller) received it.
"""

import asyncio
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import agents
import mcp
import pydantic_ai
from agents.testing.model import ScriptedModel, assistant_message, function_call
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from cordon_client import AsyncCordon, Cordon, Denied
from cordon_client.langchain import CordonMiddleware
from cordon_client.openai_agents import gate_agent
from cordon_client.pydantic_ai import CordonGate
from tests.gate.langchain_agent import PROMPT, ScriptedChatModel, create_refund_agent, parse_results
from tests.gate.refund_tool import refund

agents.set_tracing_disabled(True)

RETRY_SECONDS = 0.2


def run_sync_decorator(cordon, calls, timeout):
    gated_refund = cordon.gate(timeout=timeout)(refund)

    def call_refund(args):
        try:
            return gated_refund(**args)
        except Denied as denial:
            return str(denial)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(call_refund, calls))


async def run_async_decorator(cordon, calls, timeout):
    @cordon.gate(name="refund", timeout=timeout)
    async def refund_async(order_id: str, amount: int, express: bool = False):
        return refund(order_id, amount, express)

    async def call_refund(args):
        try:
            return await refund_async(**args)
        except Denied as denial:
            return str(denial)

    return await asyncio.gather(*map(call_refund, calls))


def create_pydantic_ai_model(calls, tool="refund"):
    def respond(messages, info):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart(tool, args) for args in calls])
        return ModelResponse([TextPart(json.dumps([part.content for part in messages[-1].parts]))])

    return FunctionModel(respond)


async def run_pydantic_ai(cordon, calls, timeout, **options):
    gate = CordonGate(cordon, timeout=timeout, **options)
    agent = pydantic_ai.Agent(create_pydantic_ai_model(calls), tools=[refund], capabilities=[gate])
    return json.loads((await agent.run("Refund the orders.")).output)


def run_langchain(cordon, calls, timeout, **options):
    return parse_results(
        create_refund_agent(CordonMiddleware(cordon, timeout=timeout, **options), calls).invoke(PROMPT)
    )


async def run_async_langchain(cordon, calls, timeout):
    return parse_results(await create_refund_agent(CordonMiddleware(cordon, timeout=timeout), calls).ainvoke(PROMPT))


def run_tool_node(cordon, calls, timeout):
    gate, model = CordonMiddleware(cordon, timeout=timeout), ScriptedChatModel(turns=[calls])

    def call_model(state):
        return {"messages": [model.invoke(state["messages"])]}

    tools = ToolNode(
        [refund], wrap_tool_call=gate.wrap_tool_call, awrap_tool_call=gate.awrap_tool_call, handle_tool_errors=True
    )
    builder = StateGraph(MessagesState).add_sequence([("plan", call_model), ("tools", tools), ("answer", call_model)])
    return parse_results(builder.add_edge(START, "plan").compile().invoke(PROMPT))


def create_openai_model(calls, tool="refund"):
    tool_calls = [function_call(tool, args, call_id=f"call_{index}") for index, args in enumerate(calls)]
    return ScriptedModel([tool_calls, [assistant_message("Done.")]])


def list_openai_results(model):
    return [item["output"] for item in model.last_call.input if item.get("type") == "function_call_output"]


async def run_openai_agents(cordon, calls, timeout, **options):
    model = create_openai_model(calls)
    agent = agents.Agent("shop", model=model, tools=[agents.function_tool(refund)])
    await agents.Runner.run(gate_agent(agent, cordon, timeout=timeout, **options), "Refund the orders.")
    return list_openai_results(model)


async def run_mcp_proxy(cordon, calls, timeout, mode):
    arguments = ["-m", "cordon_client.mcp_proxy", "--timeout", str(timeout), "--"]
    server = mcp.StdioServerParameters(
        command=sys.executable,
        args=[*arguments, sys.executable, "-m", "tests.gate.mcp_server"],
        env=os.environ | {"CORDON_URL": cordon.url},
    )
    async with mcp.Client(server, mode=mode) as client:
        results = await asyncio.gather(*(client.call_tool("refund", args) for args in calls))
    assert [result.is_error for result in results] == ["Refunded" not in result.content[0].text for result in results]
    return [result.content[0].text for result in results]


def run_with_blocking_client(runner, calls, timeout=60, url=None, **options):
    with Cordon(url, patience=RETRY_SECONDS if url else 10) as cordon:
        results = runner(cordon, calls, timeout, **options)
        return asyncio.run(results) if asyncio.iscoroutine(results) else results


def run_with_async_client(runner, calls, timeout=60, url=None):
    async def run_calls():
        async with AsyncCordon(url, patience=RETRY_SECONDS if url else 10) as cordon:
            results = runner(cordon, calls, timeout)
            return await results if asyncio.iscoroutine(results) else results

    return asyncio.run(run_calls())


ADAPTERS = {
    "sync-function": partial(run_with_blocking_client, run_sync_decorator),
    "async-function": partial(run_with_blocking_client, run_async_decorator),
    "sync-function-async-client": partial(run_with_async_client, run_sync_decorator),
    "async-function-async-client": partial(run_with_async_client, run_async_decorator),
    "pydantic-ai": partial(run_with_blocking_client, run_pydantic_ai),
    "langchain": partial(run_with_blocking_client, run_langchain),
    "langchain-async": partial(run_with_async_client, run_async_langchain),
    "langgraph-tool-node": partial(run_with_blocking_client, run_tool_node),
    "openai-agents": partial(run_with_blocking_client, run_openai_agents),
    "mcp-legacy": partial(run_with_blocking_client, run_mcp_proxy, mode="legacy"),
    "mcp-2026": partial(run_with_blocking_client, run_mcp_proxy, mode="2026-07-28"),
}
