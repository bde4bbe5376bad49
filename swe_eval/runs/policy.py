"""What each way of stopping means for the attempt."""

from enum import Enum, auto

from swe_eval.trajectory.events import StopReason


class Policy(Enum):
    GRADE = auto()  # trying again would be a second chance, so its patch is graded as it is
    RETRY = auto()  # an `error`: not graded, counted as unresolved, tried again on resume
    POSTPONE = auto()  # nothing went wrong with it: `ungraded`, and taken up on resume


POLICY = {
    StopReason.SUBMITTED: Policy.GRADE,
    StopReason.CONTEXT_OVERFLOW: Policy.GRADE,
    StopReason.FORMAT_ERRORS: Policy.GRADE,
    StopReason.STEP_LIMIT: Policy.GRADE,
    StopReason.COST_LIMIT: Policy.GRADE,
    StopReason.TIME_LIMIT: Policy.GRADE,
    StopReason.REPLAY_EXHAUSTED: Policy.GRADE,
    StopReason.SANDBOX_DESTROYED: Policy.GRADE,
    StopReason.OUT_OF_MEMORY: Policy.GRADE,
    StopReason.OUT_OF_DISK: Policy.GRADE,
    StopReason.CONVERSATION_REFUSED: Policy.GRADE,
    StopReason.GAVE_UP: Policy.GRADE,
    StopReason.STUCK: Policy.GRADE,
    StopReason.UNKNOWN: Policy.GRADE,
    StopReason.AGENT_ERROR: Policy.RETRY,
    StopReason.SANDBOX_ERROR: Policy.RETRY,
    StopReason.MODEL_ERROR: Policy.RETRY,
    StopReason.PROVIDER_REJECTED: Policy.RETRY,
    StopReason.RUN_STOPPED: Policy.POSTPONE,
}
