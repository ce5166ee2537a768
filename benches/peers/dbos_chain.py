"""Prints how many milliseconds a step of a 1,000-step DBOS workflow takes, on SQLite in the working folder."""

import sqlite3
import time

from dbos import DBOS

sqlite3.connect("dbos.db").execute("PRAGMA journal_mode = WAL").connection.close()
DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "enable_otlp": False, "log_level": "ERROR"})


@DBOS.step()
def increment(value: int) -> int:
    return value + 1


@DBOS.workflow()
def chain(steps: int) -> int:
    value = 0
    while value < steps:
        value = increment(value)
    return value


DBOS.launch()
chain(250)
started = time.perf_counter()
chain(1000)
print(time.perf_counter() - started)
DBOS.destroy()
