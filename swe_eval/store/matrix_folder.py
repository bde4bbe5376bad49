"""A matrix's folder, which holds an ordinary run for each pair of a model and a scaffold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from swe_eval.store.run_folder import RunFolder, list_runs_in
from swe_eval.util.atomic_write import sole_writer, write_record
from swe_eval.util.files import FORMAT_VERSION, Settings, read_record
from swe_eval.util.option_names import option


class MatrixMarker(Settings):
    """What matrix.json stores. Which pair a run is of is told by that run's own run.json.

    It allows no other key, so that another tool's file of that name is not written over.
    """

    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class MatrixFolder:
    """The runs that share a budget, and the page that compares them."""

    path: Path

    @property
    def comparison_path(self) -> Path:
        return self.path / "comparison.html"

    def remove_comparison(self) -> None:
        """Delete the comparison's page, and the runs' summaries that it leads to."""
        for page in (self.comparison_path, *self.path.glob("comparison_files/run-*.html")):
            page.unlink(missing_ok=True)

    def exists(self) -> bool:
        return (self.path / "matrix.json").is_file()

    def runs(self) -> list[RunFolder]:
        if self.exists():  # refuses a newer format
            remedy = (
                f"If it is your own, name another {option('output')}. If not, write {{}} into it."
            )
            read_record(self.path / "matrix.json", MatrixMarker, remedy)
        return list_runs_in(self.path)

    def names_in_use(self) -> set[str]:
        """List what it holds, without the empty folders that a refused or killed command left."""
        entries = self.path.glob("[!.]*")
        return {entry.name for entry in entries if not entry.is_dir() or any(entry.glob("[!.]*"))}

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Make the folder, and lock it."""
        with sole_writer(self.path):
            write_record(self.path / "matrix.json", MatrixMarker())
            yield
