"""Reading a run's rates, and writing its report."""

import pytest

import swe_eval
from swe_eval.report.summary import summary_lines


def rates(run):
    summary = swe_eval.read_report(run).summary
    both = (summary.resolve_rate, summary.resolve_rate_graded)
    return tuple(rate and (pytest.approx(rate.value), rate.tasks) for rate in both)


def written(run, format, **options):
    path = run.parent / f"{run.name}.{format}"
    return swe_eval.write_report(run, format, path, **options)


def summary_by_label(report):
    return {line.label: line.text for line in summary_lines(report)}
