repo: ../repos/shelf
image: debian:12-slim
shared_setup: ["command -v jest || { apt-get update && apt-get install -y --no-install-recommends jest; }"]
runner: jest
fail_to_pass:
  - "test/closed-days.test.ts::over a long closure > a loan from 2026-03-13 is due on reopening"
  - "test/closed-days.test.ts::over a long closure > a loan from 2026-03-14 is due on reopening"
  - "test/closed-days.test.ts::over a long closure > a renewal is due on reopening"
  - "test/closed-days.test.ts::the fine > is nothing on reopening"
  - "test/closed-days.test.ts::the fine > skips weekly closing days"
  - "test/closed-days.test.ts::the fine > skips holidays"
  - "test/closed-days.test.ts::the fine > is nothing in the drop box before reopening"
pass_to_pass:
  - "test/closed-days.test.ts::over a long closure > a loan that ends just before it is not extended"
  - "test/closed-days.test.ts::the fine > still reaches its cap"
  - "test/holds.test.ts::holds > are served in order"
  - "test/holds.test.ts::holds > are placed only once"
  - "test/holds.test.ts::holds > prevent a renewal"
  - "test/holds.test.ts::holds > end with the account"
  - "test/loans.test.ts::loans > lent on 2026-03-03 are due on 2026-03-24"
  - "test/loans.test.ts::loans > lent on 2026-03-04 are due on 2026-03-26"
  - "test/loans.test.ts::loans > go to one reader at a time"
  - "test/loans.test.ts::loans > can be renewed twice"
  - "test/loans.test.ts::fines > for a book returned on time"
  - "test/loans.test.ts::fines > for a book returned two days late"
  - "test/loans.test.ts::fines > for a book returned months late"
created_at: 2026-12-26
visibility: public
