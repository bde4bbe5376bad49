export { Calendar } from "./calendar";
export type { Day, Weekday } from "./days";
export { Desk, type Receipt } from "./desk";
export { Refusal } from "./errors";
export type { Loan } from "./loans";
