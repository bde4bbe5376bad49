"""What the gold patch does that the agent's patch does not, function by function."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from posixpath import basename

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.failure.statements import MAX_LINES, CodeStatement, read_statements, words_in
from swe_eval.patch.diff import FileDiff, changes_in, parse_diff
from swe_eval.patch.paths import PACKAGING, is_source

MAX_FILES = 50
MAX_SITES = 200
MAX_COMPARED_LENGTH = 300
NEAR_LINES = 12
_MAX_WRITTEN = 1000  # characters of one change; a longer one is generated
_MAX_WRITTEN_LINE = 250
_MAX_METHOD_LINES = 60  # two changes that are further apart may be in methods of two classes

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_COMMON_WORDS = words_in(
    "self cls pass if else elif for in is not and or return def class None True False with as try "
    "except raise assert import from test tests get set py the a to of len str 0 1 init new"
)
_OPERATORS = {"*": "mul", "**": "pow", "+": "add", "-": "sub", "/": "truediv", "%": "mod"}
# Code for these needs a server or a system that tests seldom have, unless they name it.
_SELDOM_RUN = "oracle mysql mariadb postgres postgresql mssql windows darwin macosx"


@dataclass
class Site:
    """What one patch changes in one function, or in one stretch of code outside any."""

    path: str
    place: str  # as `CodeStatement.place` gives it
    function: str | None
    added: list[CodeStatement] = field(default_factory=list)
    removed: list[CodeStatement] = field(default_factory=list)

    @cached_property
    def span(self) -> range:
        lines = [statement.old_line for statement in self.statements]
        return range(min(lines), max(lines) + 1)

    @cached_property
    def statements(self) -> list[CodeStatement]:
        return [*self.added, *self.removed]

    @cached_property
    def is_new(self) -> bool:
        """Whether the patch adds the function itself."""
        is_added = any(each.is_signature and each.changed == each.text for each in self.added)
        return is_added and not any(each.is_signature for each in self.removed)

    def may_include(self, other: "Site") -> bool:
        """Tell whether a site of the same file may be in this function, for all the diffs show."""
        if not self.function:
            return True
        definition, inner = self.statements[0].scopes[-1], other.statements[0]
        if other.function:
            return any(scope.name == self.function for scope in inner.scopes)
        is_below = other.span.start >= definition.old_line and inner.indent > definition.indent
        return is_below and not self.is_new

    @property
    def begins_at(self) -> int:
        """The line of its function's definition, or 0 if the diff does not show that."""
        return (self.added or self.removed)[0].scopes[-1].old_line if self.function else 0

    def distance_to(self, other: "Site") -> int:
        return max(self.span.start - other.span.stop, other.span.start - self.span.stop, 0)

    def __str__(self) -> str:
        place = self.place
        if self.path.endswith((".rs", ".go")):  # which have no classes
            place = place.replace("class ", "type ")
        return f"{place} in {self.path}" if place else self.path


@dataclass
class Gap:
    """A site of the gold patch, and what of it the agent's patch lacks."""

    gold: Site
    own: Site | None  # the agent's change in the same place
    lacking: list[CodeStatement]  # that only the gold patch adds
    kept: list[CodeStatement]  # that only the gold patch removes


@dataclass(frozen=True)
class Clues:
    """What a failing test tells of the code that it is about."""

    test: str = ""  # its id
    close: str = ""  # the assertion and the error
    wider: str = ""  # the rest of its code
    functions: frozenset[str] = frozenset()  # in its traceback

    @cached_property
    def close_words(self) -> frozenset[str]:
        methods = {f"__{name}__" for sign, name in _OPERATORS.items() if f" {sign} " in self.close}
        return (words_in(self.close) - _COMMON_WORDS) | methods

    @cached_property
    def words(self) -> frozenset[str]:
        wider = words_in(self.wider) - words_in(self.test) - _COMMON_WORDS
        return self.close_words.union(word for word in wider if not word.startswith("test_"))

    @cached_property
    def name_parts(self) -> frozenset[str]:
        return parts_of_names(f"{self.test} {self.close}")

    def weigh(self, words: Iterable[str]) -> float:
        return sum((word in self.words) + (word in self.close_words) for word in words) / 2


class PatchComparison:
    """The agent's patch beside the gold patch."""

    def __init__(self, attempt: AttemptData) -> None:
        self._attempt = attempt
        gold, own = _read_files(attempt.gold_patch), _read_files(attempt.patch)
        self._gold = {path: gold[path] for path in attempt.task.fix_sources if path in gold}
        # New files that the gold patch lacks are mostly scratch, and setup may change packaging.
        self._own = {
            path: diff
            for path, diff in sorted(own.items(), key=lambda item: item[0] not in self._gold)
            if path in self._gold or (is_source(path) and path not in PACKAGING and _existed(diff))
        }
        self._indents: dict[str, int | None] = {}  # by heading
        self.own_paths = list(changes_in(attempt.patch))
        # Imports only serve the code that uses them, unless they are all that the patch lacks.
        for imports in (False, True):
            self.gold_sites = self._read_sites(self._gold, imports=imports)
            self.own_sites = self._read_sites(self._own, imports=imports)
            self.gaps = self._find_gaps()
            if self.gaps:
                break

    @cached_property
    def own_words(self) -> frozenset[str]:
        """The names in the lines that the agent adds to the project's source."""
        diffs = _read_files(self._attempt.patch).items()
        return words_in("\n".join(line for p, diff in diffs if is_source(p) for line in diff.added))

    @cached_property
    def own_lines(self) -> frozenset[str]:
        """The lines that the agent adds, without their indentation."""
        return frozenset(line.strip() for diff in self._own.values() for line in diff.added)

    @property
    def is_complete(self) -> bool:
        """Whether the agent's changes to the gold patch's files are known, and all read."""
        sizes = (
            sum(len(hunk.lines) for hunk in diff.hunks)
            for path, diff in self._own.items()
            if path in self._gold
        )
        is_few = len(self.own_sites) < MAX_SITES and len(self._gold) <= MAX_FILES
        return self._attempt.has_patch and is_few and max(sizes, default=0) <= MAX_LINES

    def describe_unread(self, path: str) -> str | None:
        """Say what the agent does to a file, if that is no change of lines to compare."""
        how = changes_in(self._attempt.patch).get(path)
        if how == "deleted":
            return "deletes or renames"
        is_read = path in self._own and self._own[path].hunks
        return "has a change with no lines of text to" if how and not is_read else None

    @cached_property
    def new_words(self) -> frozenset[str]:
        """The names and values that the gold patch brings, and the agent's does not."""
        added = (each.changed for gap in self.gaps for each in gap.lacking)
        removed = (each.changed for site in self.gold_sites for each in site.removed)
        old = words_in(" ".join(removed))
        return words_in(" ".join(added)) - old - self.own_words - _COMMON_WORDS

    def _find_gaps(self) -> list[Gap]:
        """List the sites of the gold patch that the agent's does not repeat."""
        pairs = [(site, self._counterpart_of(site)) for site in self.gold_sites]
        gaps = []
        for gold, own in pairs:
            added = {each.key for each in own.added} if own else set()
            removed = {each.key for each in own.removed} if own else set()
            lacking = [each for each in gold.added if each.key not in added]
            kept = [each for each in gold.removed if each.key not in removed]
            if lacking or kept:
                gaps.append(Gap(gold, own, lacking, kept))
        return gaps

    @cached_property
    def extras(self) -> list[Site]:
        """The agent's sites, with only the changes that the gold patch does not make."""
        added = {(e.path, e.key) for site in self.gold_sites for e in site.added}
        removed = {(e.path, e.key) for site in self.gold_sites for e in site.removed}
        sites = (
            Site(
                site.path,
                site.place,
                site.function,
                [each for each in site.added if (each.path, each.key) not in added],
                [each for each in site.removed if (each.path, each.key) not in removed],
            )
            for site in self.own_sites
        )
        return [site for site in sites if site.added or site.removed]

    def likeliest_gap(self, clues: Clues) -> Gap | None:
        """Pick the gap that has most to do with a failing test."""
        spread = Counter(word for gap in self.gaps for word in _words_of(gap.lacking))
        helpers = {site.function for site in self.gold_sites if site.is_new}
        mended = {site.function for site in self.own_sites if site.function} - {"__init__"}
        own_code = {each.key for site in self.own_sites for each in site.added}

        def score(gap: Gap) -> float:
            # A signature's change is mostly of its annotations.
            telling = [e for e in gap.lacking if not e.is_signature and e.words - _COMMON_WORDS]
            fresh = not_renamed(_words_of(telling), _words_of(gap.gold.removed)) - helpers
            new = fresh & self.new_words
            shared = sum(clues.weigh([word]) / spread[word] for word in new)
            # A change that brings nothing new is a tidying, or the same fix in other words.
            substance = bool(fresh) + bool(new) + min(len(new), 10) / 20 + (not gap.own) / 2
            # It mended one of several places that need the same.
            is_twin = not gap.own and (
                gap.gold.function in mended or any(each.key in own_code for each in telling)
            )
            # The agent's diff may show the class that the gold patch's does not.
            nearness = max(_nearness(site, clues) for site in (gap.gold, gap.own or gap.gold))
            systems = parts_of_names(gap.gold.path) & parts_of_names(_SELDOM_RUN)
            is_unused = bool(systems) and systems.isdisjoint(clues.name_parts)
            return nearness + min(2 * shared, 6) + substance + 1.5 * is_twin - 10 * is_unused

        return max(self.gaps, key=score, default=None)

    def likeliest_extra(self, clues: Clues) -> Site | None:
        """Pick the agent's own change that has most to do with a failing test."""

        def score(site: Site) -> float:
            shared = clues.weigh(_words_of(site.statements))
            return _nearness(site, clues) + min(shared, 4) + min(len(site.added), 10) / 10

        return max(self.extras, key=score, default=None)

    def leaves_alone(self, gold: Site) -> bool:
        """Tell whether the agent surely changes nothing in a site's function, or else its file."""
        if not (gold.function and gold.path in self._own):
            return gold.path not in self.own_paths
        # Sites leave out imports, and lines that only move.
        diff, function = self._own[gold.path], gold.statements[0].scopes[-1]
        sides = (read_statements(gold.path, diff, side, self._find_indent) for side in "+-")
        changed = [each for side in sides for each in side if each.changed]
        # Two tools may head the same lines with different definitions, if one is inside the other.
        near = range(gold.span.start - NEAR_LINES, gold.span.stop + NEAR_LINES)
        is_headed_only = (each for each in changed if not any(s.old_line for s in each.scopes))
        if not function.old_line and any(each.old_line in near for each in is_headed_only):
            return False
        return bool(changed) and not any(each.may_be_in(function) for each in changed)

    def may_share(self, gap: Gap) -> bool:
        """Tell whether the agent makes some of a gap's changes in what may be the same place."""
        keys = {each.key for each in (*gap.lacking, *gap.kept)}
        sites = (s for s in self.own_sites if s.path == gap.gold.path and gap.gold.may_include(s))
        return any(each.key in keys for site in sites for each in site.statements)

    def _counterpart_of(self, gold: Site) -> Site | None:
        def is_same_place(own: Site) -> bool:
            if gold.function and gold.function == own.function:
                # Several classes of a file may have a method of one name.
                if "." in gold.place and "." in own.place:
                    return gold.place == own.place
                rivals = (g for g in self.gold_sites if g.function == own.function)
                nearest = min((g for g in rivals if g.path == own.path), key=own.distance_to)
                is_method = gold.statements[0].scopes[-1].indent and not gold.is_new
                is_far = is_method and gold.distance_to(own) > _MAX_METHOD_LINES
                return gold is nearest and not is_far
            if gold.function and own.function:
                return gold.may_include(own) and own.is_new
            is_near = gold.distance_to(own) <= NEAR_LINES
            return is_near and gold.may_include(own) and own.may_include(gold)

        same = [own for own in self.own_sites if own.path == gold.path and is_same_place(own)]
        if not same:
            return None
        added = [each for own in same for each in own.added]
        removed = [each for own in same for each in own.removed]
        is_fuller = not gold.place or same[0].place.endswith(f".{gold.place}")
        place = same[0].place if is_fuller else gold.place
        return Site(gold.path, place, gold.function, added, removed)

    def _read_sites(self, diffs: dict[str, FileDiff], *, imports: bool) -> list[Site]:
        sites: list[Site] = []
        for path in list(diffs)[:MAX_FILES]:
            changes = self._read_changes(path, diffs[path])
            last: dict[str, tuple[Site, int]] = {}  # by place, with the line that it has reached
            for statement, is_added in changes:
                if (statement.is_import and not imports) or _is_generated(statement):
                    continue
                site, line = last.get(statement.place, (None, 0))
                is_apart = statement.old_line - line > NEAR_LINES
                if site and statement.function:
                    is_apart &= statement.scopes[-1].old_line != site.begins_at
                is_whole = is_added and statement.changed == statement.text
                # Several classes may each be given a method of one name.
                is_another = is_whole and statement.is_signature and statement.old_line - line > 1
                if not site or is_apart or is_another:
                    site = Site(path, statement.place, statement.function)
                    sites.append(site)
                (site.added if is_added else site.removed).append(statement)
                last[statement.place] = site, statement.old_line
        return sites[:MAX_SITES]

    def _read_changes(self, path: str, diff: FileDiff) -> list[tuple[CodeStatement, bool]]:
        """List the statements that a diff adds or removes, but none that is only laid out anew."""
        new, old = (read_statements(path, diff, side, self._find_indent) for side in "+-")
        # Where lines are only taken out of a statement, what is left of it shows no change.
        cut = {each.old_line for each in old if each.changed not in ("", each.text)}
        added = [each for each in new if each.changed or (each.old_line in cut and each.lines[1:])]
        removed = [each for each in old if each.changed]
        same = {_identity(each) for each in added} & {_identity(each) for each in removed}
        changes = [(each, False) for each in removed] + [(each, True) for each in added]
        changes = [change for change in changes if _identity(change[0]) not in same] or changes
        return sorted(changes, key=lambda change: change[0].old_line)

    def _find_indent(self, heading: str) -> int | None:
        if heading not in self._indents:
            self._indents[heading] = self._look_up_indent(heading)
        return self._indents[heading]

    def _look_up_indent(self, heading: str) -> int | None:
        """Find how far a definition is indented, from the patches or what the agent read."""
        diffs = (*self._gold.values(), *self._own.values())
        texts = ("\n".join([*diff.context, *diff.removed]) for diff in diffs)
        for text in (*texts, *self._shown):
            if (at := text.find(heading)) >= 0:
                before = text[max(at - 80, 0) : at]
                if not before.endswith("@@ "):
                    # A line's number may be followed by one space.
                    return (len(before) - len(before.rstrip(" "))) // 2 * 2
        return None

    @cached_property
    def _shown(self) -> list[str]:
        paths = [*self._gold, *self._own][:MAX_FILES]
        return [a.result.output for a in self._attempt.actions if any(map(a.refers_to, paths))]


def parts_of_names(text: str) -> frozenset[str]:
    """Split the names in a text into their words, as `cart` and `total` in `Cart.get_total`."""
    return frozenset(part.lower().removesuffix("s") for part in _NAME_PART.findall(text)) - {
        word.removesuffix("s") for word in _COMMON_WORDS
    }


def not_renamed(words: frozenset[str], known: frozenset[str]) -> frozenset[str]:
    """Give the words that are not `known`, nor a known one respelt, as `_get_size` is `size`."""
    spellings = set(map(parts_of_names, known)) - {frozenset()}
    return frozenset(word for word in words - known if parts_of_names(word) not in spellings)


def likeness(one: str, other: str) -> float:
    """Say how alike two pieces of code are, from 0 to 1."""
    first, second = (re.findall(r"\w+|\S", text[:MAX_COMPARED_LENGTH]) for text in (one, other))
    return SequenceMatcher(None, first, second, autojunk=False).ratio()


def _nearness(site: Site, clues: Clues) -> float:
    """Score how directly a failing test names a site, or ran through it."""
    parts = parts_of_names(f"{site.place.removeprefix('class ')} {basename(site.path)}")
    is_named = site.function in clues.words or site.function in clues.functions
    is_class_named = site.place.removeprefix("class ") in clues.words
    return 3 * is_named + 2 * is_class_named + min(len(parts & clues.name_parts), 3)


def _words_of(statements: Iterable[CodeStatement]) -> frozenset[str]:
    return words_in(" ".join(each.changed or each.text for each in statements))


def _read_files(patch: bytes) -> dict[str, FileDiff]:
    """Read each file's hunks, also any that miscounts, as when a patch's end was trimmed."""
    diffs: dict[str, FileDiff] = {}
    for part in parse_diff(patch):
        diff = diffs.setdefault(part.path, FileDiff())
        diff.hunks += part.hunks
        by_sign = {"+": diff.added, "-": diff.removed, " ": diff.context}
        for sign, text in (line for hunk in part.hunks for line in hunk.lines):
            by_sign[sign].append(text)
    diffs.pop("", None)
    return diffs


def _is_generated(statement: CodeStatement) -> bool:
    length = len(statement.changed)
    return length > _MAX_WRITTEN or length > _MAX_WRITTEN_LINE * len(statement.lines)


def _existed(diff: FileDiff) -> bool:
    return bool(diff.context or diff.removed)


def _identity(statement: CodeStatement) -> tuple[str, int, str]:
    return statement.place, statement.indent, statement.key
