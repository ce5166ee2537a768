"""Prints the seconds that LangGraph takes for 1,000 requests to the URL given, or with none for 200 commands."""

import http.client
import operator
import sqlite3
import subprocess
import sys
import threading
import time
import urllib.parse
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send


class State(TypedDict):
    items: int
    done: Annotated[int, operator.add]


per_thread = threading.local()


def request(item: int) -> dict[str, int]:
    if not hasattr(per_thread, "connection"):
        per_thread.connection = http.client.HTTPConnection(urllib.parse.urlsplit(sys.argv[1]).netloc)
    per_thread.connection.request("POST", "/", str(item).encode())
    per_thread.connection.getresponse().read()
    return {"done": 1}


def command(_: int) -> dict[str, int]:
    subprocess.run(["/bin/true"], check=True)
    return {"done": 1}


def spread(state: State) -> list[Send]:
    return [Send("step", item) for item in range(state["items"])]


step, count, width = (request, 1000, 64) if sys.argv[1:] else (command, 200, 8)
saver = SqliteSaver(sqlite3.connect("langgraph.db", check_same_thread=False))
graph = StateGraph(State).add_node("step", step).add_conditional_edges(START, spread).compile(checkpointer=saver)


def seconds(items: int) -> float:
    started = time.perf_counter()
    config = {"configurable": {"thread_id": str(items)}, "max_concurrency": width}
    assert graph.invoke({"items": items}, config, durability="sync")["done"] == items
    return time.perf_counter() - started


seconds(count // 4)
print(seconds(count))
