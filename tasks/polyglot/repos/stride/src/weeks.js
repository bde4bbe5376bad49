const DAY = 24 * 60 * 60 * 1000;

/** The ISO week that a date is in, as its year and its number. */
export function weekOf(date) {
  const sinceMonday = (date.getUTCDay() + 6) % 7;
  const thursday = new Date(date.getTime() + (3 - sinceMonday) * DAY);
  const newYear = Date.UTC(thursday.getUTCFullYear(), 0, 1);
  const number = Math.floor((thursday - newYear) / (7 * DAY)) + 1;
  return { year: date.getUTCFullYear(), number };
}

/** Sorts runs into the weeks that have any, oldest first. */
export function groupByWeek(runs) {
  const weeks = new Map();
  for (const run of runs) {
    const { year, number } = weekOf(run.date);
    const label = `${year}-W${String(number).padStart(2, "0")}`;
    if (!weeks.has(label)) {
      weeks.set(label, { label, year, number, runs: [] });
    }
    weeks.get(label).runs.push(run);
  }
  return [...weeks.values()].sort((a, b) => a.year - b.year || a.number - b.number);
}
