"""The options that `run` and `grade` share."""

from typing import Any, Literal, Self

from pydantic import PositiveInt, model_validator

from swe_eval.sandbox.config import SandboxConfig


class BatchOptions(SandboxConfig):
    workers: PositiveInt = 1
    graders: PositiveInt | None = None
    seed: int = 0
    executor: Literal["local", "ray"] = "local"
    ray_address: str | None = None
    keep: bool = False
    redo: bool = False
    dry_run: bool = False

    def stored(self) -> dict[str, Any]:
        """Those that bear on results, as fields of a RunConfig."""
        docker = self.sandbox == "docker"
        return {
            "sandbox": self.sandbox,
            "isolated": False,  # until an executor has said otherwise
            "image": self.image if docker else None,
            "platform": self.platform if docker else None,
            "time_multiplier": self.time_multiplier,
        }

    @model_validator(mode="after")
    def _has_a_use_for_the_address(self) -> Self:
        if self.ray_address and self.executor != "ray":
            raise ValueError("--ray-address would be ignored. Add --executor ray")
        return self
