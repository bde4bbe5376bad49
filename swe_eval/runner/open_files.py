"""Making room under the system's limit on open files for many attempts at once."""

import resource
from contextlib import suppress

from swe_eval.errors import InputError
from swe_eval.util.option_names import option

SPARE = 64  # for all that is no attempt's
# An attempt always holds its sandbox's channel and a connection each to the engine and the model.
# It has more for moments, such as git's pipes.
LEAST_PER_ATTEMPT = 4
WANTED_PER_ATTEMPT = 16


def allow_open_files(attempts: int) -> None:
    """Raise this process's limit as far as so many attempts at once need. It is often 1,024.

    Raises InputError if the system does not allow enough, since paid attempts would then fail.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = SPARE + attempts * WANTED_PER_ATTEMPT
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return
    with suppress(ValueError, OSError):  # macOS has a lower ceiling than it reports
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    if (most := (soft - SPARE) // LEAST_PER_ATTEMPT) < attempts:
        raise InputError(
            f"{option('workers')}: this process may have {soft:,} files open, which is enough for "
            f"{max(most, 0):,} attempts at once. Use fewer, or raise that limit ('ulimit -n')."
        )
