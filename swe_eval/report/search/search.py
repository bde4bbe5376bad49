"""Finding the lines of a run's steps that match a pattern, and counting them by outcome.

html/templates/search.js counts in the same way, and a test holds the two together.
"""

import logging
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar, get_args

from swe_eval.errors import InputError
from swe_eval.report.report import has_no_trajectory
from swe_eval.report.search.passages import SPEAKERS, Passage, Speaker, read_passages
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import AttemptResult, Outcome
from swe_eval.store.results import result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.load import choose_ids
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
# Other tools' logs often leave these out, so to find nothing in them proves nothing.
OFTEN_UNRECORDED: tuple[Speaker, ...] = ("prompt", "reasoning")

_POSIX_CLASS = re.compile(r"(?<!\\)\[:[a-z]+:\]")
_Name = TypeVar("_Name", bound=str)


class Hit(Record):
    """A line that matches."""

    task_id: str
    attempt: int
    step: int  # 0 is the prompt
    speaker: Speaker
    sub_agent: str | None
    outcome: Outcome
    line: str
    start: int  # of the line's first match
    end: int
    before: list[str] = []
    after: list[str] = []

    @property
    def match(self) -> str:
        return self.line[self.start : self.end]


class OutcomeCount(Record):
    """The attempts with one outcome, and their hits."""

    with_hit: int
    searched: int
    not_searched: int
    hits: int


class SpeakerCount(Record):
    """The searched attempts in which one speaker has a hit, and those hits."""

    with_hit: int
    on_record: int  # attempts that have any of its text
    hits: int


class NotSearched(Record):
    """An attempt whose steps are not known."""

    task_id: str
    attempt: int
    outcome: Outcome | None  # None: that cannot be read either
    error: str | None = None  # None: it has no trajectory


class SearchResult(Record):
    """What `swe-eval search --format json` prints. docs/searching.md describes each field."""

    pattern: str
    fixed_strings: bool
    ignore_case: bool
    total: OutcomeCount
    outcomes: dict[Outcome, OutcomeCount]
    speakers: dict[Speaker, SpeakerCount]
    not_searched: list[NotSearched]
    hits: list[Hit] | None  # None: they were only counted


def search(
    run: AnyPath,
    pattern: str,
    *,
    by: str | Sequence[str] = (),
    outcome: str | Sequence[str] = (),
    ids: str | Sequence[str] = (),
    fixed_strings: bool = False,
    ignore_case: bool = False,
    context: int = 0,
    count: bool = False,
) -> SearchResult:
    """Find the lines of a run's steps that match `pattern`, as `swe-eval search` does.

    `by` chooses the speakers. With `count`, the hits are counted and not kept.
    """
    searching = RunSearch(
        RunFolder.open(run),
        pattern,
        by=by,
        outcome=outcome,
        ids=ids,
        fixed_strings=fixed_strings,
        ignore_case=ignore_case,
        context=context,
        count=count,
    )
    return searching.result(list(searching.hits()))


class RunSearch:
    """One search of a run. It holds one attempt at a time, and counts as it goes."""

    def __init__(
        self,
        run: RunFolder,
        pattern: str,
        *,
        by: str | Sequence[str],
        outcome: str | Sequence[str],
        ids: str | Sequence[str],
        fixed_strings: bool,
        ignore_case: bool,
        context: int,
        count: bool,
    ) -> None:
        """Check the query, so that a mistake is reported before anything is written."""
        if context < 0:
            raise InputError(f"{option('context', context)}: give a number of lines, from 0 up.")
        self.run = run
        self.pattern = pattern
        self.context = context
        self.only_counts = count
        self.task_ids = choose_ids(run.task_ids(), _split_words(ids), f"of {run.path}")
        self._fixed_strings = fixed_strings
        self._ignore_case = ignore_case
        self._regex = compile_pattern(pattern, fixed_strings, ignore_case)
        self._speakers = _choose_names("by", by, SPEAKERS)
        self._outcomes = _choose_names("outcome", outcome, OUTCOMES)
        # Each of these counts by outcome and by speaker, whose names differ.
        self._searched = Counter[str]()
        self._with_hit = Counter[str]()
        self._hits = Counter[str]()
        self._not_searched: list[NotSearched] = []

    def hits(self) -> Iterator[Hit]:
        """Go through the run, once. If hits are only to be counted, it yields none."""
        for task_id in self.task_ids:
            task = self.run.task(task_id)
            for attempt in () if task.set_aside else self.run.attempts(task_id):
                result = None
                try:
                    result = result_of(self.run, task, attempt)
                    if result.outcome not in self._outcomes:
                        continue
                    passages = read_passages(attempt.events())
                except (InputError, OSError) as error:
                    log.warning("%s #%d is not searched. %s", task_id, attempt.number, error)
                    self._pass_over(attempt, result, str(error))
                    continue
                if can_be_searched(result, passages):
                    yield from self._search_attempt(result, passages)
                else:
                    self._pass_over(attempt, result, None)

    def result(self, hits: list[Hit]) -> SearchResult:
        """Give the counts so far, with those `hits` that the caller has kept."""
        not_searched = Counter(each.outcome for each in self._not_searched)
        outcomes = {
            outcome: OutcomeCount(
                with_hit=self._with_hit[outcome],
                searched=self._searched[outcome],
                not_searched=not_searched[outcome],
                hits=self._hits[outcome],
            )
            for outcome in self._outcomes
        }
        speakers = {
            speaker: SpeakerCount(
                with_hit=self._with_hit[speaker],
                on_record=self._searched[speaker],
                hits=self._hits[speaker],
            )
            for speaker in self._speakers
        }
        total = OutcomeCount(
            with_hit=sum(each.with_hit for each in outcomes.values()),
            searched=sum(each.searched for each in outcomes.values()),
            not_searched=len(self._not_searched),
            hits=sum(each.hits for each in outcomes.values()),
        )
        return SearchResult(
            pattern=self.pattern,
            fixed_strings=self._fixed_strings,
            ignore_case=self._ignore_case,
            total=total,
            outcomes=outcomes,
            speakers=speakers,
            not_searched=self._not_searched,
            hits=None if self.only_counts else hits,
        )

    def _pass_over(
        self, attempt: AttemptFolder, result: AttemptResult | None, error: str | None
    ) -> None:
        outcome = result.outcome if result else None
        self._not_searched.append(
            NotSearched(
                task_id=attempt.task_id, attempt=attempt.number, outcome=outcome, error=error
            )
        )

    def _search_attempt(self, result: AttemptResult, passages: list[Passage]) -> Iterator[Hit]:
        found = Counter[str]()
        for passage in passages:
            if passage.speaker not in self._speakers:
                continue
            lines = passage.text.split("\n")
            for number, match in matching_lines(lines, self._regex):
                found.update((result.outcome, passage.speaker))
                if not self.only_counts:
                    yield Hit(
                        task_id=result.task_id,
                        attempt=result.attempt,
                        step=passage.step,
                        speaker=passage.speaker,
                        sub_agent=passage.sub_agent,
                        outcome=result.outcome,
                        line=lines[number],
                        start=match.start(),
                        end=match.end(),
                        before=lines[max(number - self.context, 0) : number],
                        after=lines[number + 1 : number + 1 + self.context],
                    )
        self._searched.update({result.outcome, *(passage.speaker for passage in passages)})
        self._with_hit.update(found.keys())
        self._hits.update(found)


def can_be_searched(result: AttemptResult, passages: Sequence[Passage]) -> bool:
    """Tell whether an attempt's steps are on record, so that to find nothing means something."""
    return bool(passages) and not has_no_trajectory(result)


def matching_lines(
    lines: Iterable[str], regex: re.Pattern[str]
) -> Iterator[tuple[int, re.Match[str]]]:
    """Give the position of each line that matches, with its first match."""
    return ((number, match) for number, match in enumerate(map(regex.search, lines)) if match)


def compile_pattern(pattern: str, fixed_strings: bool, ignore_case: bool) -> re.Pattern[str]:
    """Compile a pattern. One that could only give a misleading count is refused."""
    if not pattern:
        raise InputError("The pattern is empty. Give some text to look for.")
    if "\n" in pattern:
        raise InputError("The pattern has a line break, and lines are matched one at a time.")
    if re.search("[\ud800-\udfff]", pattern):  # which is how Python passes on such bytes
        raise InputError("The pattern has bytes that are not UTF-8. Convert it, or type it again.")
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    if fixed_strings:
        return re.compile(re.escape(pattern), flags)
    if posix := _POSIX_CLASS.search(pattern):
        raise InputError(
            f"'{pattern[:200]}': Python's regular expressions have no {posix[0]}. "
            r"Write \d, \s, \w or a range such as [a-z]."
        )
    try:
        # Python warns of sets such as [[(], which it reads as grep does.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return re.compile(pattern, flags)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise InputError(
            f"'{pattern[:200]}' is not a regular expression: {error}. "
            f"To look for it as plain text, add {option('fixed_strings', True)}."
        ) from None


def _split_words(given: str | Sequence[str]) -> list[str]:
    """List the values of an option, which may be repeated or have commas."""
    values = [given] if isinstance(given, str) else given
    return [word.strip() for value in values for word in value.split(",")]


def _choose_names(name: str, given: str | Sequence[str], known: Sequence[_Name]) -> list[_Name]:
    words = [word.lower() for word in _split_words(given)]
    for word in words:
        if word not in known:
            raise InputError(f"{option(name, word)}: choose among {', '.join(known)}.")
    return [each for each in known if each in words or not words]
