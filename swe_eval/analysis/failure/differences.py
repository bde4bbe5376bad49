"""How the agent's patch differs from the gold patch, in a sentence that quotes their code."""

from swe_eval.analysis.failure.comparison import (
    Clues,
    Gap,
    PatchComparison,
    Site,
    likeness,
    not_renamed,
)
from swe_eval.analysis.failure.quoting import (
    MAX_CODE_LENGTH,
    MAX_VALUE_LENGTH,
    quote_code,
    where_they_differ,
)
from swe_eval.analysis.failure.statements import CodeStatement, words_in
from swe_eval.util.formatting import join_truncated

MIN_LIKENESS = 0.5  # of two statements that are shown side by side
MAX_QUOTE_LENGTH = 150
MAX_COMPARED = 100  # statements
_SAY_NOTHING = frozenset({"self", "pass", "else", "try", "return"})


def describe_difference(comparison: PatchComparison, clues: Clues, *, own_first: bool) -> str:
    """Describe the difference that has most to do with a failing test.

    With `own_first`, as for a regression, that is a change which only the agent makes.
    """
    if not comparison.is_complete:
        return "The patch is too large to compare with the gold patch."
    gap = comparison.likeliest_gap(clues)
    extra = comparison.likeliest_extra(clues)
    if extra and (own_first or not gap):
        return _describe_extra(comparison, extra, clues)
    if not gap and comparison.gold_sites:
        return "The two patches have the same statements, as far as those could be compared."
    if not gap:
        return "The gold patch has no change of code that could be compared."
    deed = _describe_change(gap.gold.added, gap.gold.removed, clues)
    if unread := comparison.describe_unread(gap.gold.path):
        return f"In {gap.gold}, the gold patch {deed}; this patch {unread} that file."
    if gap.own:
        return _describe_both(gap, gap.own, clues)
    if gap.gold.is_new:
        has_namesake = any(site.function == gap.gold.function for site in comparison.own_sites)
        where = f" at line {gap.gold.span.start}" if has_namesake else ""
        said = f"The gold patch adds {gap.gold}{where}, which this patch lacks"
        said += f", with {_quote_from(gap.lacking[1:], clues)}" if gap.lacking[1:] else ""
    elif comparison.leaves_alone(gap.gold):
        said = f"In {gap.gold}, which this patch leaves alone, the gold patch {deed}"
    elif comparison.may_share(gap):
        said = f"In {gap.gold}, at line {gap.gold.span.start}, the gold patch {deed}"
    else:
        said = f"In {gap.gold}, only the gold patch {deed}"
    # An extra lacks what both patches remove, which may be its old signature.
    sites = (s for s in comparison.own_sites if extra and str(s) == str(extra))
    verb = "adds" if all(site.is_new for site in sites) else "changes"
    if extra and extra.path != gap.gold.path:
        said += f"; this patch {verb} {extra}"
    elif extra and extra.function:
        said += f"; this patch {verb} {extra.place}"
    elif not comparison.own_sites and gap.gold.path not in comparison.own_paths:
        said += f"; this patch changes only {join_truncated(comparison.own_paths, 2)}"
    elif extra:
        deed = _describe_change(extra.added, extra.removed, clues)
        said += f"; at line {extra.span.start}, this patch {deed}"
    return f"{said}."


def _describe_extra(comparison: PatchComparison, extra: Site, clues: Clues) -> str:
    """Describe a change that only the agent makes, beside the gold patch's in the same place."""
    for gap in comparison.gaps:
        if gap.own and gap.lacking and set(extra.added) & set(gap.own.added):
            return _describe_both(gap, gap.own, clues)
    deed = _describe_change(extra.added, extra.removed, clues)
    return f"In {extra}, this patch {deed}, which the gold patch does not."


def _describe_both(gap: Gap, own: Site, clues: Clues) -> str:
    """Describe the decisive line of each patch, where both change one function."""
    theirs = {each.key for each in gap.gold.added}
    ours = [each for each in own.added if each.key not in theirs]
    if not gap.lacking:
        said = f"In {own}, the gold patch removes {_quote_from(gap.kept, clues)}"
        if ours:
            return f"{said}, where this patch adds {_quote_from(ours, clues)}."
        return f"{said}, which this patch keeps."
    if not ours:
        return f"In {own}, the gold patch also {_describe_change(gap.lacking, gap.kept, clues)}."
    # The agent's diff may not show which function its change is in.
    is_unsure = gap.gold.distance_to(own) > 3 and not all(each.function for each in ours)
    nearby = " nearby" if is_unsure else ""
    own_words = frozenset(word for each in (*own.added, *gap.gold.removed) for word in each.words)
    decisive = _decisive(gap.lacking, clues, own_words)
    rival = max(ours[:MAX_COMPARED], key=lambda each: likeness(each.text, decisive.text))
    is_long = max(len(decisive.text), len(rival.text)) > MAX_CODE_LENGTH
    if is_long and likeness(rival.text, decisive.text) >= MIN_LIKENESS:
        gold_code, own_code = (
            f"`{text}`" for text in where_they_differ(decisive.text, rival.text, MAX_CODE_LENGTH)
        )
    else:
        if likeness(rival.text, decisive.text) < MIN_LIKENESS:
            rival = _decisive(ours, clues, frozenset(w for e in gap.gold.added for w in e.words))
        gold_code, own_code = _quote_around(decisive, gap.lacking), _quote_around(rival, ours)
    return f"In {own}, the gold patch has {gold_code} where this patch has {own_code}{nearby}."


def _describe_change(added: list[CodeStatement], removed: list[CodeStatement], clues: Clues) -> str:
    """Say what a patch does in one place, as in "changes `a` to `b`"."""
    if not added:
        return f"removes {_quote_from(removed, clues)}"
    old_words = frozenset(word for each in removed for word in each.words)
    decisive = _decisive(added, clues, old_words)
    if old := _replaced_by(decisive, added, removed):
        before, after = where_they_differ(old.text, decisive.text, MAX_CODE_LENGTH - 30)
        return f"changes `{before}` to `{after}`"
    if any(each.key == decisive.key for each in removed):
        return f"moves {quote_code(decisive.text)}"
    if decisive.is_partial and decisive.changed:
        return (
            f"adds {quote_code(decisive.changed)} to {quote_code(decisive.text, MAX_VALUE_LENGTH)}"
        )
    return f"adds {_quote_around(decisive, added)}"


def _replaced_by(
    new: CodeStatement, added: list[CodeStatement], removed: list[CodeStatement]
) -> CodeStatement | None:
    """Find the statement that `new` takes the place of, and no other added one does."""
    if len(added) == len(removed) == 1:
        return removed[0] if removed[0].key != new.key else None
    keys = {each.key for each in added}
    gone = [each for each in removed[:MAX_COMPARED] if each.key not in keys]
    old = max(gone, key=lambda each: likeness(each.text, new.text), default=None)
    if not old:
        return None
    best = max(likeness(old.text, each.text) for each in added[:MAX_COMPARED])
    return old if likeness(old.text, new.text) >= max(best, MIN_LIKENESS) else None


def _quote_from(statements: list[CodeStatement], clues: Clues) -> str:
    return _quote_around(_decisive(statements, clues, frozenset()), statements)


def _decisive(
    statements: list[CodeStatement], clues: Clues, known: frozenset[str]
) -> CodeStatement:
    """Pick the statement with most that a test names, or else with most that is not `known`."""

    fresh = not_renamed(frozenset(word for each in statements for word in each.words), known)

    def score(statement: CodeStatement) -> float:
        words = words_in(statement.changed or statement.text)
        # A variable's name says nothing of what is done.
        new = (words & fresh) - {statement.text.partition(" = ")[0]}
        if statement.is_signature:  # whose name is the place, and is said already
            returned = words_in(statement.text.partition("->")[2])
            return clues.weigh(new - returned - {statement.function})
        novelty = bool(new - _SAY_NOTHING) + min(len(new), 4) / 4
        return 2 * clues.weigh(new) + clues.weigh(words) / 2 + novelty

    return max(statements, key=score)


def _code_of(statement: CodeStatement) -> str:
    """Give a statement whole, or else the lines of it that change."""
    is_long = len(statement.text) > MAX_CODE_LENGTH
    return statement.changed if is_long and statement.changed else statement.text


def _quote_around(decisive: CodeStatement, statements: list[CodeStatement]) -> str:
    """Quote a statement with the block that it opens, and with what fits of the lines before it."""
    at = statements.index(decisive)
    code, first, last = _code_of(decisive), decisive, decisive
    for following in statements[at + 1 : at + 4]:
        if not (_follows(last, following) and _opens(last, following)):
            break
        code, last = f"{code} {_code_of(following)}", following
    for earlier in reversed(statements[:at]):
        is_sibling = earlier.indent == first.indent and last is decisive
        is_sibling &= not earlier.text.endswith((":", "{"))  # whose block is not quoted
        longer = f"{_code_of(earlier).rstrip(';')}{'' if _opens(earlier, first) else ';'} {code}"
        fits = _follows(earlier, first) and len(longer) <= MAX_QUOTE_LENGTH
        if not (fits and (_opens(earlier, first) or is_sibling)):
            break
        code, first = longer, earlier
    return quote_code(code, MAX_QUOTE_LENGTH)


def _follows(one: CodeStatement, other: CodeStatement) -> bool:
    return other.previous_line == one.lines.start


def _opens(header: CodeStatement, body: CodeStatement) -> bool:
    return header.text.endswith((":", "{")) and body.indent > header.indent
