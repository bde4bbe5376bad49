"""The `clean` command."""

from typing import Annotated

from typer import Option

import swe_eval


def clean(
    images: Annotated[
        bool,
        Option("--images", help="Also environments, and images that swe-eval pulled or built."),
    ] = False,
) -> None:
    """Remove kept sandboxes, and what killed runs left."""
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.formatting import pluralize

    removed, console = swe_eval.clean(images=images), open_console()
    kinds = {
        "container": removed.containers,
        "folder": removed.folders,
        "image": removed.images,
        "volume": removed.volumes,
    }
    for kind, names in kinds.items():
        for name in names:
            say(console, f"{kind:<10}{name}")
    counts = ", ".join(pluralize(len(names), kind) for kind, names in kinds.items() if names)
    say(console, f"Removed {counts or 'nothing'}.")
