import { parseDistance } from "./distance.js";
import { parseDuration } from "./duration.js";

/** Reads a log into runs, oldest first. A run's date is midnight UTC on its day. */
export function parseLog(text) {
  const runs = [];
  for (const [index, raw] of text.split("\n").entries()) {
    const line = raw.trim();
    if (line === "" || line.startsWith("#")) {
      continue;
    }
    try {
      runs.push(parseRun(line));
    } catch (error) {
      throw new SyntaxError(`line ${index + 1}: ${error.message}`, { cause: error });
    }
  }
  return runs.sort((a, b) => a.date - b.date);
}

function parseRun(line) {
  const [day, distance = "", time = "", ...note] = line.split(/\s+/);
  return {
    date: parseDay(day),
    metres: parseDistance(distance),
    seconds: parseDuration(time),
    note: note.join(" "),
  };
}

function parseDay(text) {
  const date = new Date(`${text}T00:00:00Z`);
  if (Number.isNaN(date.getTime()) || date.toISOString().slice(0, 10) !== text) {
    throw new SyntaxError(`"${text}" is not a date`);
  }
  return date;
}
