// A runner: {"command": ["node", "runner.js"], "threads": 50}
const fs = require("node:fs");
const readline = require("node:readline");
const timers = require("node:timers/promises");

const jobs = new Map([
  ["CountJob", (signal, text) => console.log(`${text.split(/\s+/).length} words`)],
  ["GreetJob", async (signal, name) => `hello, ${name}`],
  ["NapJob", (signal, seconds) => timers.setTimeout(seconds * 1000, null, { signal })],
]);

const stops = new Map();
let answers = "";

// All the answers of one turn of the event loop go in one write.
function answer(id, text) {
  if (!answers) {
    setImmediate(() => {
      fs.writeFileSync(3, answers);
      answers = "";
    });
  }
  answers += `${id} ${text.replace(/[\r\n]+/g, " ")}\n`;
}

// The job has succeeded, even if JSON has no form for its result.
function asJson(result) {
  try {
    return JSON.stringify(result) ?? "";
  } catch {
    return JSON.stringify(String(result));
  }
}

async function run(job) {
  const stop = new AbortController();
  stops.set(job.id, stop);
  try {
    const result = await jobs.get(job.class)(stop.signal, ...job.args);
    answer(job.id, `ok ${asJson(result)}`);
  } catch (error) {
    answer(job.id, stop.signal.aborted ? "requeue" : `retry ${error}`);
  }
  stops.delete(job.id);
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  if (!line.trim()) return;
  const message = JSON.parse(line);
  if (message.stop) stops.get(message.id)?.abort();
  else if (jobs.has(message.class)) run(message);
  else answer(message.id, "unknown");
});
