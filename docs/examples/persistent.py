"""A persistent command: {"command": ["python3", "persistent.py"], "persistent": true}"""
import json, sys, traceback

def perform(text):
    print(f"{len(text.split())} words")

with open(3, "w", encoding="utf-8", errors="replace") as answers:
    for line in sys.stdin.buffer:
        try:
            perform(*json.loads(line)["args"])
            answer = "ok"
        except Exception as error:
            traceback.print_exc()
            answer = " ".join(f"retry {type(error).__name__}: {error}".split())
        sys.stdout.flush()
        print(answer, file=answers, flush=True)
