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
  for await (const { type, data } of events) {
    if (!job) continue;
    if (type === "test:start") titles[data.nesting] = data.name;
    if ((type === "test:pass" || type === "test:fail") && data.details.type !== "suite") {
      const { error } = data.details;
      const path = [...titles.slice(0, data.nesting), data.name];
      reporter.result(job.file, path, statusOf(type, data), traceOf((error && error.cause) || error));
    }
  }
  if (job) reporter.write({ kind: "ended" });
};
