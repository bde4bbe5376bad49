import type { Calendar } from "./calendar";
import { addDays, type Day } from "./days";
import { Refusal } from "./errors";

const LOAN_DAYS = 21;
const RENEWAL_DAYS = 14;
const MAX_RENEWALS = 2;

export interface Loan {
  readonly book: string;
  readonly card: string;
  readonly due: Day;
  readonly renewals: number;
}

export function startLoan(book: string, card: string, today: Day, calendar: Calendar): Loan {
  return { book, card, due: calendar.firstOpenFrom(addDays(today, LOAN_DAYS)), renewals: 0 };
}

export function extendLoan(loan: Loan, calendar: Calendar): Loan {
  if (loan.renewals >= MAX_RENEWALS) {
    throw new Refusal(`${loan.book} cannot be renewed again`);
  }
  const due = calendar.firstOpenFrom(addDays(loan.due, RENEWAL_DAYS));
  return { ...loan, due, renewals: loan.renewals + 1 };
}
