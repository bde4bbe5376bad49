"""Capping a command's output while it streams."""

import codecs


class CappedOutput:
    """Keeps the first and last characters of a stream, `limit` in all, and counts the rest."""

    def __init__(self, limit: int) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._head_limit = limit // 2
        self._tail_limit = limit - limit // 2
        self._head = self._tail = ""
        self._seen = 0

    def write(self, data: bytes, *, final: bool = False) -> None:
        text = self._decoder.decode(data, final)
        self._seen += len(text)
        room = self._head_limit - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-self._tail_limit :]

    def text(self) -> str:
        self.write(b"", final=True)
        cut = self._seen - len(self._head) - len(self._tail)
        gap = f"\n[... {cut:,} characters cut ...]\n" if cut else ""
        return self._head + gap + self._tail
