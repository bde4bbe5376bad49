import { formatPace } from "./distance.js";
import { formatDuration } from "./duration.js";
import { groupByWeek } from "./weeks.js";

/** The distance and time of each week that has a run, oldest first. */
export function weeklyTotals(runs) {
  return groupByWeek(runs).map((week) => ({
    week: week.label,
    metres: week.runs.reduce((sum, run) => sum + run.metres, 0),
    seconds: week.runs.reduce((sum, run) => sum + run.seconds, 0),
  }));
}

/** One line for each week: its distance, its time and its average pace. */
export function report(runs) {
  return weeklyTotals(runs).map(formatWeek).join("\n");
}

function formatWeek(total) {
  const distance = `${(total.metres / 1000).toFixed(1)} km`;
  return [total.week, distance, formatDuration(total.seconds), formatPace(total)].join("  ");
}
