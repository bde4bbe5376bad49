export { formatDuration, parseDuration } from "./duration.js";
export { formatPace, parseDistance, predictTime } from "./distance.js";
export { parseLog } from "./log.js";
export { report, weeklyTotals } from "./report.js";
export { longestStreak } from "./streaks.js";
