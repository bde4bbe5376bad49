"""A budget, and what each run that it pays for has spent and is likely to spend."""

import threading
from dataclasses import dataclass, replace

from swe_eval.models.base import ChatModel, ModelRequest
from swe_eval.trajectory.events import ExtraRequest, Reply, Start
from swe_eval.util.stopping import StopSignal

MAX_UNPRICED_REPLIES = 20


class Budget:
    """What a whole job may spend, and has spent. It halts the job once the two meet."""

    def __init__(self, stop_signal: StopSignal, limit: float | None = None) -> None:
        self.limit = limit
        self.spent: float | None = None  # until something has had a price
        self._stop_signal = stop_signal
        self._lock = threading.Lock()

    @property
    def left(self) -> float | None:
        return None if self.limit is None else max(self.limit - (self.spent or 0), 0)

    def charge(self, cost: float) -> None:
        with self._lock:
            self.spent = (self.spent or 0) + cost
            if self.limit and self.spent >= self.limit * (1 - 1e-9):
                # The reason is stored and shown in reports, so it names the flag to every reader.
                self._stop_signal.halt(f"The budget of ${self.limit:g} is spent. Raise --budget.")

    def covers(self, cost: float) -> bool:
        """Say whether so much more can be spent."""
        return self.limit is None or (self.spent or 0) + cost <= self.limit * (1 + 1e-9)


class CostTracker:
    """Adds up what one run's attempts cost, from any thread, and charges that to a budget."""

    def __init__(
        self,
        stop_signal: StopSignal,
        budget: Budget,
        cost_limit: float | None = None,
        step_limit: int = 1,
        *,
        is_free: bool = False,
    ) -> None:
        """The limits are those of one attempt. A run `is_free` if it asks no live model."""
        self.total: float | None = None  # until something has had a price
        self._stop_signal, self.budget = stop_signal, budget
        self.cost_limit, self._step_limit = cost_limit, step_limit
        self.is_free = is_free
        self._replies = 0  # that the total paid for
        self._under_way: dict[tuple[str, int], float] = {}
        self._to_resume: dict[tuple[str, int], float] = {}  # what each has cost before
        self._finished_cost, self._finished = 0.0, 0
        self._unpriced = 0
        self._lock = threading.Lock()

    def count_earlier(self, task_id: str, number: int, cost: float | None, replies: int) -> None:
        """Count what an earlier command paid for some replies of an attempt."""
        self.charge(task_id, number, cost)
        self._replies += replies

    def forget_progress(self, task_id: str, number: int) -> None:
        """Note that a try was discarded, so that the attempt's next one begins with nothing."""
        self._under_way.pop((task_id, number), None)

    def charge(self, task_id: str, number: int, cost: float | None) -> None:
        """Add a cost to the total, and halt the job if that spends the budget."""
        if cost is None:
            return
        with self._lock:
            self.total = (self.total or 0) + cost
            key = task_id, number
            self._under_way[key] = self._under_way.get(key, self._to_resume.pop(key, 0)) + cost
            self.budget.charge(cost)

    def charge_reply(self, start: Start, reply: Reply) -> None:
        """Count a reply that has just been bought."""
        self.charge(start.task_id, start.attempt, reply.cost_usd)
        if reply.cost_usd is not None:
            with self._lock:
                self._replies += 1

    def settle(self, task_id: str, number: int, *, finished: bool) -> None:
        """Note that an attempt's agent has stopped: for good, or until it is resumed."""
        with self._lock:
            key = task_id, number
            if (cost := self._under_way.pop(key, None)) is None:
                return
            if finished:
                self._finished_cost += cost
                self._finished += 1
            else:
                self._to_resume[key] = cost

    def still_to_pay(self, attempts: int, each: float) -> float:
        """Estimate what is left to pay for so many attempts, of which some are under way."""
        with self._lock:
            return attempts * each - sum(min(cost, each) for cost in self._under_way.values())

    def mean_cost(self) -> float | None:
        """Give what the finished attempts have cost on average. None until there is one."""
        if self.is_free:
            return 0
        with self._lock:
            return self._finished_cost / self._finished if self._finished else None

    def cautious_cost(self) -> float | None:
        """Estimate what an attempt costs, erring high. None until there is something to go by."""
        if self.is_free:
            return 0
        with self._lock:
            bounds = [self.cost_limit] if self.cost_limit else []
            if self.total is not None and self._replies:
                bounds.append(self.total / self._replies * self._step_limit)
            if not bounds:
                return None
            # The cheap attempts finish first. So the mean takes in one attempt that goes on to its
            # limit, and what the running ones have cost so far.
            most = min(bounds)
            paid = self._finished_cost + sum(self._under_way.values())
            return min((most + paid) / (self._finished + 1), most)

    def note_unpriced(self, reply: Reply) -> None:
        """Count a reply with no price, and halt a run whose budget could never run out."""
        with self._lock:
            self._unpriced += 1
        if self.budget.limit and (self.total is None or self._unpriced > MAX_UNPRICED_REPLIES):
            why = "its price is unknown. Give --price" if reply.usage else "it reports no usage"
            self._stop_signal.halt(f"--budget cannot be kept with this model: {why}.")


@dataclass
class MeteredModel:
    """A model whose every request is charged to `costs`."""

    model: ChatModel
    costs: CostTracker

    def reply(self, request: ModelRequest) -> Reply:
        def charge(extra: ExtraRequest) -> None:
            request.charge(extra)
            if extra.reply:
                self.costs.charge_reply(request.start, extra.reply)

        reply = self.model.reply(replace(request, charge=charge))
        self.costs.charge_reply(request.start, reply)
        if reply.cost_usd is None and (reply.text or reply.calls):
            self.costs.note_unpriced(reply)
        return reply
