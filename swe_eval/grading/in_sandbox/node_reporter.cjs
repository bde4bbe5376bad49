// Loaded before the project's code, and then used by node:test as a reporter.
"use strict";

const { Reporter, takeJob } = require("./reporting.cjs");

// A test's own workers load this too, and find no job.
const job = process.env.SWE_EVAL_JOB && takeJob(process.env.SWE_EVAL_JOB);
const reporter = job && new Reporter(job);
const traceOf = (error) => (error && (error.stack || error.message)) || error;

if (job) {
  delete process.env.SWE_EVAL_JOB;
  process.execArgv = process.execArgv.filter((word) => !job.options.includes(word));
  reporter.watchAssertions();
  reporter.watchFunctions(require("node:test"));
  process.once("uncaughtExceptionMonitor", (error) => reporter.exception(job.file, traceOf(error)));
}

function statusOf(type, { skip, todo }) {
  if (skip !== undefined && skip !== false) return "skipped";
  if (type === "test:pass") return "passed";
  return todo !== undefined && todo !== false ? "xfailed" : "failed";
}

module.exports = async function* (events) {
  const titles = [];
  const passed = [];
  for await (const { type, data } of events) {
    if (!job) continue;
    if (type === "test:start") titles[data.nesting] = data.name;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { error } = data.details;
    const path = [...titles.slice(0, data.nesting), data.name];
    const trace = traceOf((error && error.cause) || error);
    if (data.details.type !== "suite") reporter.result(job.file, path, statusOf(type, data), trace);
    if (type === "test:pass") passed.push(path);
    // A failing `after` spoils the tests that it follows, as a failing teardown does under pytest.
    if (error && error.failureType === "hookFailed") {
      const isFile = data.nesting === 0 && data.name.endsWith(job.file);
      const spoiled = passed.filter((test) => isFile || path.every((part, i) => part === test[i]));
      for (const test of spoiled) reporter.result(job.file, test, "error");
      if (spoiled.length) reporter.exception(job.file, trace);
    }
  }
  if (job) reporter.write({ kind: "ended" });
};
