"""The first peer: LangGraph handles stock alerts with a model that takes no time, and prints what that cost as JSON.

Usage: langgraph_peer.py FOLDER ORDER_URL ALERTS

An alert is five model turns and four tools: three SQLite look-ups and one POST. It has its fastest setting, which is
less durable than Signalbox: one checkpoint as the alert ends, and no sync to disk at each commit.
"""

import http.client
import json
import os
import sqlite3
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import report_peer
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

MATERIALS = 100


def tools(url: str) -> list[Any]:
    data, place = sqlite3.connect(":memory:", check_same_thread=False), urlsplit(url)
    data.row_factory = sqlite3.Row
    data.execute(
        "CREATE TABLE material (sku TEXT PRIMARY KEY, stock INT, safety_stock INT, skill_id TEXT)"
    )
    data.execute("CREATE TABLE skill (skill_id TEXT PRIMARY KEY, body TEXT)")
    data.execute(
        "INSERT INTO skill VALUES ('replenish', ?)",
        ["Check the evidence, then order the shortfall.\n" * 20],
    )
    rows = ((f"M{n}", n % 50) for n in range(MATERIALS))
    data.executemany("INSERT INTO material VALUES (?, ?, 100, 'replenish')", rows)
    backend = http.client.HTTPConnection(place.netloc)

    def select(query: str, key: str) -> str:
        return json.dumps(dict(data.execute(query, [key]).fetchone()))

    def find_skills(sku: str) -> str:
        return select(
            "SELECT skill_id FROM material JOIN skill USING (skill_id) WHERE sku = ?", sku
        )

    def query_object_instance(sku: str) -> str:
        return select("SELECT * FROM material WHERE sku = ?", sku)

    def builtin_skill_load(skill_id: str) -> str:
        return select("SELECT body FROM skill WHERE skill_id = ?", skill_id)

    def builtin_skill_execute_script(sku: str, qty: int) -> str:
        backend.request("POST", place.path, json.dumps({"sku": sku, "qty": qty}).encode())
        return backend.getresponse().read().decode()

    functions = (
        find_skills,
        query_object_instance,
        builtin_skill_load,
        builtin_skill_execute_script,
    )
    return [
        StructuredTool.from_function(function, description=function.__name__)
        for function in functions
    ]


class ScriptedModel(BaseChatModel):  # type: ignore[misc]
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(
        self, messages: list[Any], stop: Any = None, run_manager: Any = None, **_: Any
    ) -> Any:
        sku = messages[1].content
        results = [
            json.loads(message.content) for message in messages if isinstance(message, ToolMessage)
        ]

        def call(name: str, **arguments: Any) -> Any:
            return AIMessage(
                "", tool_calls=[{"name": name, "args": arguments, "id": f"call_{len(results)}"}]
            )

        match results:
            case []:
                reply = call("find_skills", sku=sku)
            case [_]:
                reply = call("query_object_instance", sku=sku)
            case [found, _]:
                reply = call("builtin_skill_load", skill_id=found["skill_id"])
            case [_, row, _]:
                reply = call(
                    "builtin_skill_execute_script", sku=sku, qty=row["safety_stock"] - row["stock"]
                )
            case _:
                reply = AIMessage(results[-1]["status"])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def main(folder: Path, url: str, alerts: int) -> None:
    os.environ.update(
        LANGSMITH_TRACING="false", LANGSMITH_TRACING_V2="false", LANGCHAIN_TRACING_V2="false"
    )
    store = sqlite3.connect(folder / "checkpoints.db", check_same_thread=False)
    checkpointer, model, graph = SqliteSaver(store), ScriptedModel(), StateGraph(MessagesState)
    checkpointer.setup()
    store.execute("PRAGMA synchronous = NORMAL")
    graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools(url)))
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", tools_condition)
    graph.add_edge("tools", "agent")
    agent = graph.compile(checkpointer=checkpointer)

    def handle(numbers: range) -> None:
        for number in numbers:
            prompt = [
                SystemMessage("Handle the stock alert."),
                HumanMessage(f"M{number % MATERIALS}"),
            ]
            ended = agent.invoke(
                {"messages": prompt},
                {"configurable": {"thread_id": str(number)}},
                durability="exit",
            )
            assert ended["messages"][-1].content == "submitted", ended

    report_peer("langgraph", handle, alerts)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
