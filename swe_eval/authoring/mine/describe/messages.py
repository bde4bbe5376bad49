"""The sentences of a commit's message and changelog entry that give nothing away."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from swe_eval.analysis.targeting.shown import Shown
from swe_eval.authoring.mine.describe.change import PRIVATE_NAME, Change, words_in

MAX_ENTRIES = 4  # a commit that adds more to the changelog prepares a release
MAX_SENTENCES = 3  # of one paragraph
MAX_PARAGRAPH_CHARACTERS = 2000
MIN_WORDS = 3

_NOISE = re.compile(
    r"^(Merge (pull request|branch|remote-tracking|tag|commit) .*|See merge request .*"
    r"|[\w-]+-by: .*|(Change-Id|Reviewed-on|git-svn-id): .*|\(cherry picked from .*|-{4,}"
    r"|#? ?Conflicts:(\n#?\t.*)*)$| \(#\d+\)$",
    re.MULTILINE | re.IGNORECASE,
)
_CHANGELOG = re.compile(r"(?i)(^|/)(change(s|log)|news|history|release[-_]?notes)[^/]*(/|$)")
_BULLET = re.compile(r"\s*[-*+] +")
_ROLE = re.compile(r"(?::(?:\w+:)+|\{[\w:]+\})`[~!.]*([^`<]+)(?:<[^`]*)?`")
_REFERENCE = re.compile(
    r"(?i)(?::(?:issue|pr|user|gh\w*|cve):|\{(?:issue|pr|user)\})`[^`]*`|\[#?\d+\]\([^()]*\)"
    r"|`#\d+[^`]*`_+|https?://\S+|\bthanks\b.*|(?<![\w`])(?:by )?@[\w-]+(?![\w.(`])"
    r"|(?:\b(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see)\b:? )?(?:issue ?#?|#|gh-|pr ?#?)\d+"
)
_EMPTIED = re.compile(r" ?\((?:[ ,;]|and\b|by [^()]*)*\)")
_PREFIX = re.compile(r"(?i)(?:(?:fix|feat|bug|bugfix|bug fix|enh)(?:\([^()]*\))?!?:|\[\w+\]) *")
_SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?]) (?=[A-Z`])")
_HOW_CLAUSE = re.compile(r",? (?:by \w+ing|because|since|via|due to|caused by) .*")
_CHORE = re.compile(
    r"(?i)\b(tests?|testing|change ?log|docs?|docstrings?|documentation|readme|lint\w*|typos?|ci"
    r"|pre-commit|review|coverage|mypy|type (hints?|annotations?)|wip|bump|refactor\w*|clean ?up)\b"
)
_MECHANISM = re.compile(
    r"(?i)^(use|move|rename|replace|switch|extend|wrap|pass|call|check|convert|simplify|sort|copy"
    r"|cast|track|store|reset|initiali[sz]e|compute|change|set|rewrite|reorder|update)[sd]?\b"
    r"|\b(now (uses|calls|checks)|regex\w*|regular expression|guard\w*|helper|internal\w*|branch"
    r"|root cause|the (fix|cause|solution)|implementation|variable|off.by.one|under the hood)\b"
)
# In a message's body, these begin the account of what was done.
_DEED = re.compile(
    r"(?i)(this|we|i|now|instead|so|also|fix|add|make|remove|drop|skip|only|do not|don't|avoid"
    r"|ensure|handle|return|raise|treat|keep|allow|emit|strip|escape)\b|.*\b(now|instead)\b"
)
_FILE = re.compile(r"\w\.(py|pyi|go|[cm]?[jt]sx?)\b")
_CODE_NAME = re.compile(r"[A-Za-z0-9]_[A-Za-z]|[a-z][A-Z]")
_SEEN_BY_USERS = ("*test*", "*spec*", "*.md", "*.rst")


def from_messages(messages: Sequence[str]) -> str:
    """Join commit messages, without trailers and what git and its hosts add to a merge."""
    texts = (_NOISE.sub("", message) for message in messages)
    paragraphs = (p.strip("\n") for text in texts for p in re.split(r"\n\s*\n", text))
    distinct: dict[str, str] = {}  # a squash repeats its title as the first of a list
    for paragraph in filter(str.strip, paragraphs):
        distinct.setdefault(paragraph.removeprefix("* "), paragraph)
    return "\n\n".join(distinct.values()).strip()


class SentenceFilter:
    """Keeps the sentences that a user could have written, who knows nothing of the fix."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._tested = words_in(change.added_tests)

    def summarize(self, messages: Sequence[str]) -> tuple[str, list[str]]:
        """Give a title and some paragraphs on what is wrong. Either may be empty."""
        texts = [from_messages([message]).partition("\n") for message in messages]
        titles = (self.keep(_PREFIX.sub("", title, count=1)) for title, _, _ in texts)
        title = next(filter(None, titles), "")
        paragraphs = [kept for entry in self._read_changelog() if (kept := self.keep(entry))]
        if not paragraphs:
            bodies = (body.strip("\n").partition("\n\n")[0] for _, _, body in texts)
            body = next((each for each in bodies if each), "")
            is_prose = not re.search(r"^\s*([-*>]|```)|^ {4}", body, re.MULTILINE)
            paragraphs = [self.keep(body, is_body=True)] if is_prose else []
        repeats = (each for each in paragraphs if words_in(each.lower()) <= words_in(title.lower()))
        return title.rstrip("."), [each for each in paragraphs if each not in {*repeats}]

    def keep(self, paragraph: str, *, is_body: bool = False) -> str:
        """Give a paragraph up to the first sentence that says too much. The rest leans on that."""
        text = " ".join(paragraph[:MAX_PARAGRAPH_CHARACTERS].split())
        text = _ROLE.sub(r"`\1`", _REFERENCE.sub("", text)).replace("``", "`")
        text = " ".join(_EMPTIED.sub("", text).split()).replace(" .", ".").strip(" ,:;-")
        sentences = (_HOW_CLAUSE.sub(".", each) for each in _SENTENCE_END.split(text))
        safe = takewhile(lambda x: self._is_safe(x) and not (is_body and _DEED.match(x)), sentences)
        kept = re.sub(r"\.\.$", ".", " ".join(list(safe)[:MAX_SENTENCES]))
        starts_with_word = kept.partition(" ")[0].isalpha()
        return kept[:1].upper() + kept[1:] if starts_with_word else kept

    def _is_safe(self, sentence: str) -> bool:
        prose = re.sub(r"`[^`]*`", "code", sentence)
        if len(prose.split()) < MIN_WORDS or sentence.count("`") % 2:
            return False
        if _CHORE.search(prose) or _MECHANISM.search(prose) or PRIVATE_NAME.search(sentence):
            return False
        change = self._change
        sources = (path for path in change.fix if not path.endswith("__init__.py"))
        if _FILE.search(sentence) or any(map(Shown(sentence).naming, sources)):
            return False
        spans = re.findall(r"`([^`]+)`", sentence)
        code = (span for span in spans if re.search(r"[^\w.-]", span.removesuffix("()")))
        if any(span in change.added_code and span not in change.added_tests for span in code):
            return False
        names = {word for word in words_in(sentence) if _CODE_NAME.search(word)}
        names |= words_in(" ".join([*spans, *re.findall(r"\b\w+\(", sentence)]))
        return not any(map(self._is_internal, (names & change.words_near_fix) - self._tested))

    def _is_internal(self, name: str) -> bool:
        """Tell whether only someone who has read the fix would bring a name up."""
        change = self._change
        is_brought_in = name not in change.old_words
        return is_brought_in or not change.trees.has_word(change.old, name, *_SEEN_BY_USERS)

    def _read_changelog(self) -> list[str]:
        diffs = (diff for path, diff in self._change.gold.items() if _CHANGELOG.search(path))
        entries = [
            entry
            for diff in diffs
            for entry in _split_entries(diff.added)
            if entry not in set(_split_entries(diff.removed))
        ]
        return entries if len(entries) <= MAX_ENTRIES else []


def _split_entries(lines: list[str]) -> Iterator[str]:
    """Yield the items or paragraphs among some lines of a changelog, without its headings."""
    text = "\n".join(f"\n{_BULLET.sub('', x, count=1)}" if _BULLET.match(x) else x for x in lines)
    for block in re.split(r"\n\s*\n", text):
        is_heading = re.search(r"^\s*(#+ |[-=~^*+]{3,}\s*$|\.\. |\[.*\]: )", block, re.MULTILINE)
        if len(block.split()) >= MIN_WORDS and not is_heading and not block.rstrip().endswith(":"):
            yield " ".join(block.split())
