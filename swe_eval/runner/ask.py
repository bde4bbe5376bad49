"""`analyze --ask`: putting a user's questions to a judge, about every attempt of a run."""

import hashlib
import logging
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from swe_eval.analysis.answers import StoredAnswer, current_answers, digest_steps
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.numbered_steps import NumberedSteps
from swe_eval.analysis.question import Reading, write_request
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.models.factory import OneShotModel
from swe_eval.options import AnalyzeOptions
from swe_eval.runner.ask_judge import CHARACTERS_PER_TOKEN, Judge, count_characters
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import TaskRecord
from swe_eval.store.results import read_attempt_data, result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.load import choose_ids
from swe_eval.trajectory.effects import STARTS_A_SUB_AGENT
from swe_eval.trajectory.events import Event, Reply
from swe_eval.trajectory.log import calls_with_results
from swe_eval.util.formatting import dollars, pluralize, suggestion
from swe_eval.util.option_names import option
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import Halted, StopSignal

log = logging.getLogger(__name__)


class _Patience(NamedTuple):
    """How many answers of a kind it takes to give a question up, and what is said then."""

    answers: int
    per_counted: int  # and at least so many for each yes or no
    finding: str
    remedy: str


_PATIENCE = {
    "not_yes_or_no": _Patience(3, 1, "said that it is no yes/no question", "Reword it."),
    "unusable": _Patience(5, 3, "gave no usable answer", "Try another judge."),
    "cannot_tell": _Patience(10, 20, "could not tell", "Ask about what the steps would show."),
    "not_recorded": _Patience(10, 20, "lacked some steps", "Use logs that have every agent's."),
}
_TRIAL_WORKERS = 3  # until each question has had a yes or a no
_FIRST_SHOWN = 3  # attempts whose answers are printed, so that a misread question shows early
_PROGRESS_LINES = 10


@dataclass(frozen=True, eq=False)
class _Pending:
    """An attempt, and the questions that are still to be asked about it."""

    task: TaskRecord
    attempt: AttemptFolder
    tokens: dict[str, int]  # an estimate, by question


def ask_questions(
    run: RunFolder,
    model: OneShotModel,
    options: AnalyzeOptions,
    budget: float | None,
    stop_signal: StopSignal,
    observer: Observer,
) -> list[str]:
    """Ask each question about each attempt that lacks its answer. Gives what was left undone."""
    tasks = run.tasks()
    ids = choose_ids(tasks, options.ids or [], f"of {run.path}")
    reported = [tasks[task_id] for task_id in ids if not tasks[task_id].set_aside]
    chosen = [(task, attempt) for task in reported for attempt in run.attempts(task.id)]
    job = _Asking(run, options.ask or [], Judge(model, stop_signal), budget, stop_signal)
    job.plan(sorted(chosen, key=lambda each: _place_in_order(each[1])))
    try:
        return job.ask_all(options.workers, observer)
    except KeyboardInterrupt:
        log.warning(
            "Stopped. The answers so far are kept; repeat the command to go on. Requests that "
            "were under way may be billed, and are in no total."
        )
        raise
    finally:
        job.tell_cost()


def drop_questions(run: RunFolder, questions: Sequence[str]) -> None:
    """Take questions out of a run's reports. Their answers stay on record, with their cost."""
    attempts = [attempt for task_id in run.tasks() for attempt in run.attempts(task_id)]
    stored = {attempt: attempt.answers() for attempt in attempts}
    known = {answer.question for answers in stored.values() for answer in answers}
    for question in questions:
        if question not in known:
            hint = suggestion(question, known) or " Copy its words from the report."
            raise InputError(f"{option('drop_questions')}: '{question}' was never asked.{hint}")
    for attempt, answers in stored.items():
        if any(answer.question in questions for answer in answers):
            attempt.save_answers(_mark_dropped(answers, questions, dropped=True))
            _refresh_result(attempt, attempt.events())


def _refresh_result(attempt: AttemptFolder, events: Sequence[Event]) -> None:
    """Put the current answers in the stored result. An attempt that has none is read afresh."""
    answers = current_answers(attempt.answers(), events)
    if (result := attempt.result()) and result.answers != answers:
        attempt.save_result(result.model_copy(update={"answers": answers}))


def _mark_dropped(
    answers: list[StoredAnswer], questions: Sequence[str], *, dropped: bool
) -> list[StoredAnswer]:
    change = {"dropped": dropped}
    return [a.model_copy(update=change) if a.question in questions else a for a in answers]


def _place_in_order(attempt: AttemptFolder) -> bytes:
    """Shuffle attempts, so that those before any stop are a fair sample.

    Every run has the same order, so that the samples of two runs are of the same tasks.
    """
    return hashlib.sha256(f"ask {attempt.number} {attempt.task_id}".encode()).digest()


class _Asking:
    """One command's questions: what is left to ask, what it costs, and when to give up."""

    def __init__(
        self,
        run: RunFolder,
        questions: Sequence[str],
        judge: Judge,
        budget: float | None,
        stop_signal: StopSignal,
    ) -> None:
        self._run, self._questions = run, questions
        self._judge, self._budget, self._stop_signal = judge, budget, stop_signal
        self._pending: list[_Pending] = []
        self._tallies = {question: Counter[str]() for question in questions}  # answers, by kind
        self._examples: dict[tuple[str, str], str] = {}  # a reason, by question and kind
        self._given_up: dict[str, str] = {}  # why, by question
        self._paid_before = 0.0
        self._paid: list[Reply] = []  # by this command
        self._estimate: float | None = None  # of all that is pending, in dollars
        self._finished = 0  # attempts
        self._lock = threading.Lock()

    def plan(self, attempts: Sequence[tuple[TaskRecord, AttemptFolder]]) -> None:
        """Find the answers that are lacking, make the stored ones current, and say the price."""
        not_asked = Counter[str]()
        for task, attempt in attempts:
            if why := result_of(self._run, task, attempt).why_not_asked:
                not_asked[why] += 1
            elif tokens := self._find_lacking(task, attempt):
                self._pending.append(_Pending(task, attempt, tokens))
        if count := not_asked["no_trajectory"]:
            log.info("Not asked about, for lack of a trajectory: %s.", pluralize(count, "attempt"))
        if count := not_asked["unfinished"]:
            log.info("Not asked about until it has finished: %s.", pluralize(count, "attempt"))
        self._paid_before = sum(
            answer.cost_usd or 0
            for answer in self._run.paid_answers({task.id for task, _ in attempts})
            if answer.model == self._judge.name and answer.question in self._questions
        )
        if self._paid_before:
            self._judge.costs.charge("", 0, self._paid_before)
        for question in self._questions:
            self._consider_giving_up(question)
        self._tell_plan()

    def _find_lacking(self, task: TaskRecord, attempt: AttemptFolder) -> dict[str, int]:
        """Give the questions that an attempt lacks an answer to, with the tokens of each."""
        stored, events = attempt.answers(), attempt.events()
        steps, trajectory = NumberedSteps(task.problem_statement, events), digest_steps(events)
        answers = _mark_dropped(stored, self._questions, dropped=False)
        lacking = {}
        for question in self._questions:
            key = (self._judge.name, self._judge.digest(question, steps), trajectory)
            same = [a for a in answers if (a.model, a.request, a.trajectory) == key]
            if same and same[-1].is_final(self._judge.window):
                self._count(same[-1])
                answers.remove(same[-1])
                answers.append(same[-1])  # the latest is current, and another judge's may be later
            else:
                messages = write_request(steps, question, steps.passages)
                lacking[question] = round(count_characters(messages) / CHARACTERS_PER_TOKEN)
        if answers != stored:
            attempt.save_answers(answers)
        _refresh_result(attempt, events)  # also after a kill between the two files
        return lacking

    def _tell_plan(self) -> None:
        judge, budget = self._judge, self._budget
        sizes = [n for p in self._pending for q, n in p.tokens.items() if q not in self._given_up]
        if stored := sum(tally.total() for tally in self._tallies.values()):
            log.info("%s can be used again, at no cost.", pluralize(stored, "stored answer"))
        if not sizes or self._stop_signal.reason:
            return
        self._estimate = judge.estimate_cost(sum(sizes), len(sizes))
        price = "" if self._estimate is None else f", or {dollars(self._estimate)}"
        log.info(
            "Asking %s for %s: about %s tokens%s.",
            judge.name,
            pluralize(len(sizes), "answer"),
            f"{float(f'{sum(sizes):.2g}'):,.0f}",
            price,
        )
        if self._estimate is None:
            log.warning(
                "The price of %s is unknown, so its cost is too, unless its provider states it. "
                "Give %s.",
                judge.name,
                option("price", "IN,OUT"),
            )
        elif budget and budget - self._paid_before < self._estimate:
            left = budget - self._paid_before
            log.info(
                "The %s left of the budget will pay for about %d of them, a random sample.",
                dollars(left),
                max(len(sizes) * left // self._estimate, 1),
            )

    def ask_all(self, workers: int, observer: Observer) -> list[str]:
        counter = ProgressCounter(observer, len(self._pending))
        stride = max(len(self._pending) // _PROGRESS_LINES, 1)
        problems = []
        for pending, outcome in in_parallel(
            self._work_on,
            self._pending,
            workers,
            self._stop_signal,
            has_room=self._has_room,
            is_wanted=lambda pending: bool(pending.tokens.keys() - self._given_up.keys()),
        ):
            name = f"{pending.task.id} #{pending.attempt.number}"
            if isinstance(outcome, Halted):
                continue
            self._finished += 1
            news = ""
            if isinstance(outcome, InfrastructureError):
                problems.append(f"{name}: {outcome}")
                log.error("%s", problems[-1])
            elif self._finished <= _FIRST_SHOWN or self._finished % stride == 0:
                news = f"{name}: {'; '.join(answer.describe() for answer in outcome)}"
            counter.advance(news, spent=self._judge.costs.total)
        endings = list(self._given_up.values())
        left = sum(len(pending.tokens.keys() - self._given_up.keys()) for pending in self._pending)
        if left and self._stop_signal.reason:
            endings.append(f"{self._stop_signal.reason.rstrip('.')}. {self._describe_rest(left)}")
        for ending in endings:
            log.error("%s", ending)
        if self._given_up:
            log.info("%s takes a question out of the reports.", option("drop_questions"))
        return sorted(problems) + endings

    def _describe_rest(self, left: int) -> str:
        rest = f"Still to ask for: {pluralize(left, 'answer')}."
        if self._budget and self._paid_before:
            earlier = dollars(self._paid_before)
            return f"{rest} The budget counts the {earlier} that earlier commands paid for these."
        return rest

    def _has_room(self, running: int) -> bool:
        """Tell whether to begin another attempt, beside those that are being asked about."""
        if self._stop_signal.reason:
            return False
        if not running:
            return True
        with self._lock:
            untried = any(
                not tally["counted"] and question not in self._given_up
                for question, tally in self._tallies.items()
            )
        if untried and running >= _TRIAL_WORKERS:  # a bad question is paid for only a few times
            return False
        costs = self._judge.costs
        if not self._budget:
            return True
        if not self._finished or costs.total is None:
            return False
        each = max(
            (costs.total - self._paid_before) / self._finished,
            (self._estimate or 0) / len(self._pending),
        )
        return costs.total + (running + 1) * each <= self._budget

    def _work_on(
        self, pending: _Pending
    ) -> tuple[_Pending, list[StoredAnswer] | InfrastructureError | Halted]:
        data = read_attempt_data(self._run, pending.task, pending.attempt)
        steps = NumberedSteps(pending.task.problem_statement, data.events)
        answers = []
        try:
            for question in list(pending.tokens):
                if question in self._given_up:
                    continue
                answers.append(self._ask(question, steps, data, pending.attempt))
                _refresh_result(pending.attempt, data.events)
                del pending.tokens[question]
                with self._lock:
                    self._count(answers[-1])
                    self._consider_giving_up(question)
        except (InfrastructureError, Halted) as error:
            return pending, error
        return pending, answers

    def _ask(
        self, question: str, steps: NumberedSteps, data: AttemptData, attempt: AttemptFolder
    ) -> StoredAnswer:
        """Get one answer, and store it."""
        earlier, paid = attempt.answers(), list[Reply]()
        request = self._judge.digest(question, steps)

        def store(reading: Reading) -> StoredAnswer:
            costs = [reply.cost_usd for reply in paid if reply.cost_usd is not None]
            answer = StoredAnswer(
                question=question,
                model=self._judge.name,
                answer=reading.answer,
                step=reading.step,
                quote=reading.quote,
                reason=reading.reason,
                doubt=reading.doubt,
                cost_usd=sum(costs) if len(costs) == len(paid) else None,
                trajectory=digest_steps(data.events),
                request=request,
                window=self._judge.window,
            )
            attempt.save_answers([*earlier, answer])
            return answer

        def on_paid(reply: Reply) -> None:
            paid.append(reply)
            self._paid.append(reply)
            store(Reading(None, "", "unfinished"))  # so that a kill loses no record of money

        reading = self._judge.answer(question, steps, attempt, on_paid)
        # A no proves nothing here, and to count only the yeses would raise their share.
        if reading.answer and _has_unrecorded_steps(data):
            reason = (
                f"The judge said {reading.answer}, but an agent worked here whose steps are not "
                f"on record. Its reason was: {reading.reason}"
            )
            reading = reading._replace(answer=None, reason=reason, doubt="not_recorded")
        return store(reading)

    def _count(self, answer: StoredAnswer) -> None:
        kind = "unusable" if answer.is_unusable else answer.doubt or "counted"
        self._tallies[answer.question][kind] += 1
        self._examples[answer.question, kind] = answer.reason

    def _consider_giving_up(self, question: str) -> None:
        """Stop paying for a question that hardly ever gets a yes or a no."""
        tally = self._tallies[question]
        for kind, patience in _PATIENCE.items():
            if tally[kind] >= max(patience.answers, patience.per_counted * tally["counted"]):
                self._given_up[question] = (
                    f'Gave up on "{question}": {self._judge.name} {patience.finding}, for '
                    f"{tally[kind]} of {pluralize(tally.total(), 'attempt')}. {patience.remedy} "
                    f"An example: {self._examples[question, kind]}"
                )

    def tell_cost(self) -> None:
        if not self._paid:
            return
        costs = [reply.cost_usd for reply in self._paid if reply.cost_usd is not None]
        tokens = sum(r.usage.prompt + r.usage.output for r in self._paid if r.usage)
        log.info(
            "This command paid for %s and %s: %s.",
            pluralize(len(self._paid), "request"),
            pluralize(tokens, "token"),
            dollars(sum(costs)) if len(costs) == len(self._paid) else "the cost is unknown",
        )


def _has_unrecorded_steps(data: AttemptData) -> bool:
    """Tell whether another agent did some of the work, and the trajectory lacks its steps."""
    started = sum(
        call.name.lower() in STARTS_A_SUB_AGENT and result.status == "ran" and not result.exit_code
        for call, result in calls_with_results(data.events)
    )
    recorded = sum(bool(each.last_reply) for each in data.sub_agents.by_conversation.values())
    return started > recorded or data.runs_own_agent
