import { formatDuration } from "./duration.js";

const METRES = { km: 1000, mi: 1609.344 };

// Runners slow down over distance: twice as far takes a little more than twice as long.
const FATIGUE = 1.06;

/** Reads "5km" or "3.1mi" as whole metres. */
export function parseDistance(text) {
  const match = /^(\d+(?:\.\d+)?)(km|mi)$/.exec(text);
  const metres = match ? Math.round(Number(match[1]) * METRES[match[2]]) : 0;
  if (metres === 0) {
    throw new SyntaxError(`"${text}" is not a distance`);
  }
  return metres;
}

/** The time for each kilometre or mile of a run, as in "5:20/km". */
export function formatPace({ metres, seconds }, unit = "km") {
  return `${formatDuration((seconds * METRES[unit]) / metres)}/${unit}`;
}

/** The seconds that a race of this many metres should take, judging by one run. */
export function predictTime(run, metres) {
  return run.seconds * (metres / run.metres) ** FATIGUE;
}
