repo: ../repos/stride
image: node:22-slim
runner: node
fail_to_pass:
  - "test/new-year.test.js::the week of New Year > can start in December"
  - "test/new-year.test.js::the week of New Year > can be the last of the old year"
  - "test/new-year.test.js::a streak at New Year > goes on after week 52"
  - "test/new-year.test.js::a streak at New Year > goes on after week 53"
pass_to_pass:
  - "test/log.test.js::parseLog > reads a run"
  - "test/log.test.js::parseLog > puts the oldest run first"
  - "test/log.test.js::parseLog > names the line of a bad date"
  - "test/log.test.js::parseLog > names the line of a bad distance"
  - "test/log.test.js::parseLog > names the line of a bad time"
  - "test/log.test.js::times > shows hours only if there are any"
  - "test/log.test.js::times > gives a pace in either unit"
  - "test/log.test.js::times > predicts a longer race"
  - "test/new-year.test.js::a streak at New Year > ends if week 53 is missed"
  - "test/new-year.test.js::a streak at New Year > ends if a whole year is missed"
  - "test/report.test.js::weeks > run from Monday to Sunday"
  - "test/report.test.js::weeks > get a line each in the report"
  - "test/report.test.js::longestStreak > is zero for an empty log"
  - "test/report.test.js::longestStreak > counts weeks, not runs"
  - "test/report.test.js::longestStreak > ends at a week off"
created_at: 2026-12-26
visibility: public
