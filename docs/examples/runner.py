"""A runner: {"command": ["python3", "runner.py"], "threads": 8}"""
import asyncio, inspect, json, sys, threading, traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

class Stopped(Exception):
    pass

def count_words(stop: threading.Event, text: str) -> int:
    print(f"{len(text.split())} words", flush=True)
    return len(text.split())

def nap(stop: threading.Event, seconds: float) -> None:
    if stop.wait(seconds):
        raise Stopped

async def greet(stop: threading.Event, name: str) -> str:
    await asyncio.sleep(0)
    return f"hello, {name}"

JOBS: dict[str, Callable[..., Any]] = {"CountJob": count_words, "NapJob": nap, "GreetJob": greet}

answers = open(3, "w", encoding="utf-8", errors="replace")
answering = threading.Lock()
stops: dict[int, threading.Event] = {}

def perform(job: dict[str, Any]) -> str:
    if job["class"] not in JOBS:
        return "unknown"
    result = JOBS[job["class"]](stops[job["id"]], *job["args"])
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    # The job has succeeded, even if JSON has no form for its result.
    return "ok" if result is None else f"ok {json.dumps(result, default=str, skipkeys=True)}"

def run(job: dict[str, Any]) -> None:
    try:
        answer = perform(job)
    except Stopped:
        answer = "requeue"
    except BaseException as error:  # sys.exit raises one that is no Exception.
        traceback.print_exc()
        answer = " ".join(f"retry {type(error).__name__}: {error}".split())
    del stops[job["id"]]
    with answering:
        print(job["id"], answer, file=answers, flush=True)

# The worker sends no more jobs at once than "threads" says.
with ThreadPoolExecutor(1000) as threads:
    for line in filter(bytes.strip, sys.stdin.buffer):
        message = json.loads(line)
        if "stop" not in message:
            stops[message["id"]] = threading.Event()
            threads.submit(run, message)
        elif stop := stops.get(message["id"]):
            stop.set()
