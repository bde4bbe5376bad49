import { addDays, type Day } from "./days";
import type { Loan } from "./loans";

const DAILY_FINE = 20;
const MAX_FINE = 500;

/** What a loan costs, in cents, if the book comes back on this day. */
export function fineFor(loan: Loan, returned: Day): number {
  let fine = 0;
  for (let day = addDays(loan.due, 1); day <= returned; day = addDays(day, 1)) {
    fine += DAILY_FINE;
  }
  return Math.min(fine, MAX_FINE);
}
