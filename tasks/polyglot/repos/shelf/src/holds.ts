/** For each book, the cards that wait for it, in the order they asked. */
export class Holds {
  private readonly queues = new Map<string, string[]>();

  waiting(book: string): string[] {
    return [...(this.queues.get(book) ?? [])];
  }

  /** Asking again does not change a card's place. */
  place(book: string, card: string): void {
    const queue = this.waiting(book);
    if (!queue.includes(card)) {
      this.queues.set(book, [...queue, card]);
    }
  }

  cancel(book: string, card: string): void {
    const queue = this.queues.get(book) ?? [];
    queue.splice(queue.indexOf(card), 1);
  }

  cancelAll(card: string): void {
    for (const book of this.queues.keys()) {
      this.cancel(book, card);
    }
  }
}
