"""A short list of transfers that squares everybody."""

from dataclasses import dataclass

from ledger.core.book import Book
from ledger.core.money import Money
from ledger.sharing.balances import net_positions


@dataclass(frozen=True)
class Transfer:
    sender: str
    receiver: str
    amount: Money

    def __str__(self) -> str:
        return f"{self.sender} pays {self.receiver} {self.amount}"


def suggest_transfers(book: Book) -> list[Transfer]:
    """Pair the largest debt with the largest credit until one side runs out."""
    positions = net_positions(book)
    debts = {name: -net.minor for name, net in positions.items() if net.minor < 0}
    claims = {name: net.minor for name, net in positions.items() if net.minor > 0}
    transfers = []
    while debts and claims:
        sender = max(debts, key=debts.__getitem__)
        receiver = max(claims, key=claims.__getitem__)
        minor = min(debts[sender], claims[receiver])
        transfers.append(Transfer(sender, receiver, Money(minor, book.currency)))
        for side, name in ((debts, sender), (claims, receiver)):
            side[name] -= minor
            if not side[name]:
                del side[name]
    return transfers
