import { addDays, weekdayOf, type Day, type Weekday } from "./days";

/** When the library is open: every day but its weekly closing days and its holidays. */
export class Calendar {
  private readonly closedOn: Set<Weekday>;
  private readonly holidays: Set<Day>;

  constructor(closedOn: Weekday[] = [], holidays: Day[] = []) {
    this.closedOn = new Set(closedOn);
    this.holidays = new Set(holidays);
    if (this.closedOn.size === 7) {
      throw new RangeError("the library must open on some day of the week");
    }
  }

  isOpen(day: Day): boolean {
    return !this.closedOn.has(weekdayOf(day)) && !this.holidays.has(day);
  }

  firstOpenFrom(day: Day): Day {
    return this.isOpen(day) ? day : addDays(day, 1);
  }
}
