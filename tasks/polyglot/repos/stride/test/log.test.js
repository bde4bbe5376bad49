import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { formatDuration, formatPace, parseLog, predictTime } from "../src/index.js";

describe("parseLog", () => {
  it("reads a run", () => {
    assert.deepEqual(parseLog("2026-03-02 10mi 1:30:05 Windy again"), [
      { date: new Date("2026-03-02"), metres: 16093, seconds: 5405, note: "Windy again" },
    ]);
  });

  it("puts the oldest run first", () => {
    const runs = parseLog("2026-03-09 8km 44:00\n# forgot this one\n2026-03-02 5km 26:40");
    assert.deepEqual(runs.map((run) => run.metres), [5000, 8000]);
  });

  for (const [what, line] of [
    ["date", "2026-02-30 5km 26:40"],
    ["distance", "2026-03-02 0km 26:40"],
    ["time", "2026-03-02 5km 26:60"],
  ]) {
    it(`names the line of a bad ${what}`, () => {
      assert.throws(() => parseLog(`\n${line}`), new RegExp(`line 2: .* is not a ${what}`));
    });
  }
});

describe("times", () => {
  it("shows hours only if there are any", () => {
    assert.equal(formatDuration(305), "5:05");
    assert.equal(formatDuration(3905), "1:05:05");
  });

  it("gives a pace in either unit", () => {
    assert.equal(formatPace({ metres: 5000, seconds: 1600 }), "5:20/km");
    assert.equal(formatPace({ metres: 5000, seconds: 1600 }, "mi"), "8:35/mi");
  });

  it("predicts a longer race", () => {
    assert.equal(formatDuration(predictTime({ metres: 5000, seconds: 1500 }, 10000)), "52:07");
  });
});
