"""Testing a patch once, however many attempts at a task end with it."""

import hashlib
import threading
from collections.abc import Callable

from swe_eval.grading.grade import Grade
from swe_eval.patch.same_code import has_same_code
from swe_eval.store.attempt_folder import AttemptFolder

_Key = tuple[str, str, bytes]  # a task's id, its base, and a patch's hash


class SharedGrades:
    """Knows which attempt of a batch each patch was tested for. Several threads use it at once."""

    def __init__(self) -> None:
        self._tested: dict[_Key, tuple[AttemptFolder, str]] = {}  # with the attempt's name
        self._locks: dict[_Key, threading.Lock] = {}

    def save_grade(
        self,
        attempt: AttemptFolder,
        name: str,
        base: str,
        gold_patch: bytes | None,
        test: Callable[[], tuple[Grade, str]],
    ) -> None:
        """Give the attempt the grade of an earlier one with the same patch, or else of `test`."""
        if attempt.left_out_patch():  # which may become a part of the patch
            attempt.save_grade(*test())
            return
        patch = attempt.patch() or b""
        key = (attempt.task_id, base, hashlib.sha256(patch).digest())
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._tested:
                first, first_name = self._tested[key]
                if grade := first.grade():
                    copy = grade.model_copy(update={"copied_from": first_name})
                    attempt.save_grade(copy, first.test_output())
                    return
            grade, output = test()
            attempt.save_grade(grade, output)
            if _would_repeat(grade, patch, gold_patch):
                self._tested[key] = (attempt, name)


def _would_repeat(grade: Grade, patch: bytes, gold_patch: bytes | None) -> bool:
    """Say whether a grade shows no sign of chance, such as a busy machine or an outage."""
    if grade.ending != "finished" or grade.pass_check in ("not_repeated", "inconclusive"):
        return False
    if grade.resolved:
        return True
    # Audits and blame count the failures of the gold patch's code, to tell flaky from broken.
    return not (grade.network or has_same_code(patch, gold_patch or b""))
