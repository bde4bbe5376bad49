import type { Calendar } from "./calendar";
import type { Day } from "./days";
import { Refusal } from "./errors";
import { fineFor } from "./fines";
import { Holds } from "./holds";
import { extendLoan, startLoan, type Loan } from "./loans";

export interface Receipt {
  fine: number;
  /** The card to put the book aside for, if anyone is waiting. */
  heldFor: string | undefined;
}

export class Desk {
  readonly holds = new Holds();
  private readonly loans = new Map<string, Loan>();

  constructor(private readonly calendar: Calendar) {}

  lend(book: string, card: string, today: Day): Loan {
    if (this.loans.has(book)) {
      throw new Refusal(`${book} is already on loan`);
    }
    const [first = card] = this.holds.waiting(book);
    if (first !== card) {
      throw new Refusal(`${book} is held for another reader`);
    }
    const loan = startLoan(book, card, today, this.calendar);
    this.holds.cancel(book, card);
    this.loans.set(book, loan);
    return loan;
  }

  renew(book: string): Loan {
    if (this.holds.waiting(book).length > 0) {
      throw new Refusal(`another reader is waiting for ${book}`);
    }
    const loan = extendLoan(this.loanOf(book), this.calendar);
    this.loans.set(book, loan);
    return loan;
  }

  takeBack(book: string, today: Day): Receipt {
    const fine = fineFor(this.loanOf(book), today);
    this.loans.delete(book);
    return { fine, heldFor: this.holds.waiting(book)[0] };
  }

  closeAccount(card: string): void {
    if ([...this.loans.values()].some((loan) => loan.card === card)) {
      throw new Refusal(`${card} still has books out`);
    }
    this.holds.cancelAll(card);
  }

  private loanOf(book: string): Loan {
    const loan = this.loans.get(book);
    if (!loan) {
      throw new Refusal(`${book} is not on loan`);
    }
    return loan;
  }
}
