"""mini-swe-agent's own agent, prompts and parsing, on swe-eval's model and sandbox."""

import litellm
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import BASH_TOOL, LitellmModel

from swe_eval import Model, Sandbox

ENDINGS = {"Submitted": "submitted", "RepeatedFormatError": "format_errors"}


class Mini:
    def __init__(self, config: str = "mini") -> None:
        self.config = get_config_from_spec(config)

    def run(self, problem: str, sandbox: Sandbox, model: Model) -> str:
        class OurModel(LitellmModel):
            abort_exceptions = [BaseException]  # swe-eval has done the retrying

            def _query(self, messages):
                message = model.query(messages, [BASH_TOOL])
                choice = {"message": message, "finish_reason": message.finish_reason}
                return litellm.ModelResponse(choices=[choice])

            def _calculate_cost(self, response):
                return {"cost": 0}  # swe-eval counts it, and keeps the limit

        class OurSandbox(LocalEnvironment):
            def execute(self, action):
                result = sandbox.run(action["command"])
                late = result.exit_code is None
                output = {"output": result.output, "returncode": -1 if late else result.exit_code}
                output["exception_info"] = "The command timed out." if late else ""
                self._check_finished(output)
                return output

            def get_template_vars(self):
                return dict(zip(("system", "release", "machine", "version"), uname, strict=True))

        uname = sandbox.run("uname -s; uname -r; uname -m; uname -v").output.splitlines()
        their_model = OurModel(**self.config["model"] | {"model_name": "swe-eval"})
        agent = DefaultAgent(their_model, OurSandbox(), **self.config["agent"] | {"step_limit": 0})
        return ENDINGS.get(agent.run(problem)["exit_status"], "gave_up")
