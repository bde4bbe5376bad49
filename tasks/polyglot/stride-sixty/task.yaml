repo: ../repos/stride
image: node:22-slim
runner: node
fail_to_pass:
  - "test/rounding.test.js::a time with a fraction > shows 59.5 seconds as 1:00"
  - "test/rounding.test.js::a time with a fraction > shows 3599.8 seconds as 1:00:00"
  - "test/rounding.test.js::a time with a fraction > shows 7199.6 seconds as 2:00:00"
  - "test/rounding.test.js::a pace just under a whole minute > is rounded up in the report"
  - "test/rounding.test.js::a pace just under a whole minute > is rounded up in miles"
pass_to_pass:
  - "test/log.test.js::parseLog > reads a run"
  - "test/log.test.js::parseLog > puts the oldest run first"
  - "test/log.test.js::parseLog > names the line of a bad date"
  - "test/log.test.js::parseLog > names the line of a bad distance"
  - "test/log.test.js::parseLog > names the line of a bad time"
  - "test/log.test.js::times > shows hours only if there are any"
  - "test/log.test.js::times > gives a pace in either unit"
  - "test/log.test.js::times > predicts a longer race"
  - "test/report.test.js::weeks > run from Monday to Sunday"
  - "test/report.test.js::weeks > get a line each in the report"
  - "test/report.test.js::longestStreak > is zero for an empty log"
  - "test/report.test.js::longestStreak > counts weeks, not runs"
  - "test/report.test.js::longestStreak > ends at a week off"
  - "test/rounding.test.js::a time with a fraction > shows 299.4 seconds as 4:59"
  - "test/rounding.test.js::a time with a fraction > shows 320.6 seconds as 5:21"
created_at: 2026-12-26
visibility: public
