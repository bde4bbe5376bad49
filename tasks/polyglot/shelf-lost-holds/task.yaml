repo: ../repos/shelf
image: debian:12-slim
shared_setup: ["command -v jest || { apt-get update && apt-get install -y --no-install-recommends jest; }"]
runner: jest
fail_to_pass:
  - "test/cancelling.test.ts::closing an account > with one hold leaves other readers waiting"
  - "test/cancelling.test.ts::closing an account > with a shared list leaves other readers waiting"
  - "test/cancelling.test.ts::closing an account > with no holds leaves other readers waiting"
  - "test/cancelling.test.ts::cancelling a hold > twice is the same as once"
pass_to_pass:
  - "test/cancelling.test.ts::cancelling a hold > of card-2 leaves card-3"
  - "test/cancelling.test.ts::cancelling a hold > of card-3 leaves card-2"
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
