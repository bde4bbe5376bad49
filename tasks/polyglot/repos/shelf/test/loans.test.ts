import { Calendar, Desk, Refusal } from "../src";

describe("loans", () => {
  it.each([
    ["2026-03-03", "2026-03-24"],
    ["2026-03-04", "2026-03-26"],
  ])("lent on %s are due on %s", (today, due) => {
    const desk = new Desk(new Calendar(["Sun"], ["2026-03-25"]));
    expect(desk.lend("atlas", "card-1", today).due).toBe(due);
  });

  it("go to one reader at a time", () => {
    const desk = new Desk(new Calendar());
    desk.lend("atlas", "card-1", "2026-03-03");
    expect(() => desk.lend("atlas", "card-2", "2026-03-04")).toThrow(Refusal);
  });

  it("can be renewed twice", () => {
    const desk = new Desk(new Calendar());
    desk.lend("atlas", "card-1", "2026-03-03");
    expect(desk.renew("atlas").due).toBe("2026-04-07");
    expect(desk.renew("atlas").due).toBe("2026-04-21");
    expect(() => desk.renew("atlas")).toThrow(Refusal);
  });
});

describe("fines", () => {
  it.each([
    ["on time", "2026-03-24", 0],
    ["two days late", "2026-03-26", 40],
    ["months late", "2026-08-04", 500],
  ])("for a book returned %s", (_when, today, fine) => {
    const desk = new Desk(new Calendar(["Sun"]));
    desk.lend("atlas", "card-1", "2026-03-03");
    expect(desk.takeBack("atlas", today).fine).toBe(fine);
  });
});
