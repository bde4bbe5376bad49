import { groupByWeek } from "./weeks.js";

/** The most weeks in a row with at least one run in each. */
export function longestStreak(runs) {
  let longest = 0;
  let length = 0;
  let previous = null;
  for (const week of groupByWeek(runs)) {
    length = previous && follows(week, previous) ? length + 1 : 1;
    longest = Math.max(longest, length);
    previous = week;
  }
  return longest;
}

function follows(week, previous) {
  return week.year === previous.year && week.number === previous.number + 1;
}
