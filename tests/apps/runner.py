"""A runner whose jobs misbehave. Each is named by its first argument."""
import json, os, signal, sys, threading, time

def say(text):
    os.write(1, f"{text}\n".encode())

def answer(job, text):
    os.write(3, f"{job['id']} {text}\n".encode())

def run(job):
    what, *rest = job["args"]
    say(f"{what} in {os.getpid()}")
    if what == "crash":
        os._exit(7)
    elif what == "freeze":
        signal.raise_signal(signal.SIGSTOP)
    elif what == "garble":
        os.write(3, b"nonsense\n")
    elif what == "grow":
        hoard.append(b"x" * (rest[0] << 20))
        time.sleep(0.3)
    elif what == "await":
        while not os.path.exists(rest[0]):
            time.sleep(0.01)
    elif what == "clock":
        say(f"at {int(time.monotonic() * 1000) % 10**9}")
    elif what == "show":
        say(json.dumps(job))
    elif what == "answer":
        for text in rest:
            answer(job, text)
        return
    answer(job, "ok")

hoard = []
for line in filter(bytes.strip, sys.stdin.buffer):
    message = json.loads(line)
    if "stop" in message:
        say(f"ignoring {message['stop']}")
    else:
        threading.Thread(target=run, args=[message], daemon=True).start()
say(f"leaving {os.getpid()}")
