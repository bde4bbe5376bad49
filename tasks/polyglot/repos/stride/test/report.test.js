import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { longestStreak, parseLog, report, weeklyTotals } from "../src/index.js";

const runsOn = (...days) => parseLog(days.map((day) => `${day} 5km 25:00`).join("\n"));

describe("weeks", () => {
  it("run from Monday to Sunday", () => {
    assert.deepEqual(weeklyTotals(runsOn("2026-03-02", "2026-03-08", "2026-03-09")), [
      { week: "2026-W10", metres: 10000, seconds: 3000 },
      { week: "2026-W11", metres: 5000, seconds: 1500 },
    ]);
  });

  it("get a line each in the report", () => {
    assert.equal(
      report(runsOn("2026-02-24", "2026-03-03")),
      "2026-W09  5.0 km  25:00  5:00/km\n2026-W10  5.0 km  25:00  5:00/km",
    );
  });
});

describe("longestStreak", () => {
  it("is zero for an empty log", () => {
    assert.equal(longestStreak([]), 0);
  });

  it("counts weeks, not runs", () => {
    assert.equal(longestStreak(runsOn("2026-03-02", "2026-03-04", "2026-03-15")), 2);
  });

  it("ends at a week off", () => {
    assert.equal(longestStreak(runsOn("2026-03-02", "2026-03-09", "2026-03-23")), 2);
  });
});
