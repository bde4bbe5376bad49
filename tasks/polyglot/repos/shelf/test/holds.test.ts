import { Calendar, Desk, Refusal } from "../src";

describe("holds", () => {
  let desk: Desk;

  beforeEach(() => {
    desk = new Desk(new Calendar());
    desk.lend("atlas", "card-1", "2026-03-03");
    desk.holds.place("atlas", "card-2");
    desk.holds.place("atlas", "card-3");
  });

  it("are served in order", () => {
    expect(desk.takeBack("atlas", "2026-03-10").heldFor).toBe("card-2");
    expect(() => desk.lend("atlas", "card-3", "2026-03-11")).toThrow(Refusal);
    desk.lend("atlas", "card-2", "2026-03-11");
    expect(desk.holds.waiting("atlas")).toEqual(["card-3"]);
  });

  it("are placed only once", () => {
    desk.holds.place("atlas", "card-2");
    expect(desk.holds.waiting("atlas")).toEqual(["card-2", "card-3"]);
  });

  it("prevent a renewal", () => {
    expect(() => desk.renew("atlas")).toThrow(Refusal);
  });

  it("end with the account", () => {
    desk.closeAccount("card-2");
    expect(desk.holds.waiting("atlas")).toEqual(["card-3"]);
  });
});
