"""Keys from a .env file, which may be someone else's."""

import io
import os
import tarfile

import pytest

from support import shop
from support.files import commit
from support.provider import SUBMITS
from swe_eval import InputError
from swe_eval.cli import doctor
from swe_eval.models.factory import create_one_shot_model
from swe_eval.models.keys import find_login
from swe_eval.models.litellm_setup import keep_litellm_offline
from swe_eval.models.profiles import Profile
from swe_eval.options import ModelOptions
from swe_eval.sandbox.providers import bubblewrap
from swe_eval.sandbox.providers.docker_images import write_build_context
from swe_eval.sandbox.source import find_source
from swe_eval.util.redaction import redact
from swe_eval.util.stopping import StopSignal

KEY = "sk-from-the-file-0123456789"


@pytest.fixture(autouse=True)
def env_file(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.endswith(("_KEY", "_TOKEN", "_KEY_ID"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return tmp_path / ".env"


def test_the_key_is_sent_and_redacted_and_nothing_else_is_taken(env_file, provider, closed_port):
    lines = [f"export OPENAI_API_KEY = '{KEY}' ", f"HTTP_PROXY=http://127.0.0.1:{closed_port}"]
    env_file.write_text("\r\n".join([*lines, "LD_PRELOAD=x.so"]), "utf-16")
    provider.answers.append(SUBMITS)
    model = create_one_shot_model("openai/a", ModelOptions(api_base=provider.url), StopSignal())
    model.ask([{"role": "user", "content": "Hello."}], "task")
    assert provider.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert redact(f"Wrong key: {KEY}") == "Wrong key: [OPENAI_API_KEY]"
    assert not {KEY, "x.so"} & set(os.environ.values())


@pytest.mark.parametrize(
    ("model", "exported", "in_file"),
    [
        ("openai/gpt-4o", "OPENAI_API_KEY", "OPENAI_API_KEY"),
        ("gemini/gemini-2.5-pro", "GOOGLE_API_KEY", "GEMINI_API_KEY"),
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"),
        ("azure/mine", "AZURE_AD_TOKEN", "AZURE_API_KEY"),
        ("bedrock/amazon.nova-pro-v1:0", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_any_login_in_the_environment_wins(env_file, monkeypatch, model, exported, in_file):
    env_file.write_text(f"{in_file}={KEY}")
    assert list(find_login(Profile(model=model)).values()) == [KEY]
    monkeypatch.setenv(exported, "exported")
    assert find_login(Profile(model=model)) == {}


def test_a_profiles_variables_may_be_there(env_file):
    env_file.write_text(f"IN_HOUSE={KEY}\nTEAM=blue-team")
    profile = Profile(model="openai/a", api_key_env="IN_HOUSE", headers={"X-Team": "${TEAM}"})
    assert find_login(profile) == {"api_key": KEY}
    assert profile.filled_headers() == {"X-Team": "blue-team"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Set OPENAI_API_KEY in the environment, or in a .env file"),
        (f"OPENAI_API_KEY={KEY}\nOPENAI_BASE_URL=http://127.0.0.1:1", "would go to another server"),
        ("OPENAI_API_KEY=${HOME}", "refers to another value"),
        ("OPENAI_API_KEY=os.environ/HOME", "refers to another value"),
        (f"OPENAI_API_KEY=\u201c{KEY}\u201d", "has a curly quote"),
    ],
)
def test_a_key_that_is_missing_or_would_go_astray_is_refused(env_file, text, message):
    env_file.write_text(text)
    with pytest.raises(InputError, match=message) as refusal:
        find_login(Profile(model="openai/gpt-4o"))
    assert KEY not in str(refusal.value)


def test_a_key_goes_only_to_the_address_beside_it(env_file, monkeypatch):
    env_file.write_text(f"OPENAI_API_KEY={KEY}\nOPENAI_BASE_URL=http://127.0.0.1:1/v1")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:2/v1")
    with pytest.raises(InputError, match=r"\n  export OPENAI_BASE_URL=http://127.0.0.1:1/v1$"):
        find_login(Profile(model="openai/a"))
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1/")
    assert find_login(Profile(model="openai/a")) == {"api_key": KEY}


def test_litellm_is_not_left_in_the_mode_in_which_it_loads_the_file(monkeypatch):
    monkeypatch.setenv("LITELLM_MODE", "DEV")
    keep_litellm_offline()
    assert os.environ["LITELLM_MODE"] == "PRODUCTION"


def test_doctor_finds_the_key(env_file):
    assert doctor._keys("openai/gpt-4o").state == "FAILED"
    env_file.write_text(f"OPENAI_API_KEY={KEY}")
    assert doctor._keys("openai/gpt-4o").state == "ok"
    assert "OPENAI_API_KEY (in .env) set" in doctor._keys(None)


def test_a_file_with_keys_is_left_out_of_a_tasks_tree_and_of_a_build(bench):
    files = {".env": f"OPENAI_API_KEY={KEY}\n", "tests/.env": "STRIPE_API_KEY=test\n"}
    with find_source(bench.task(files=files)).open() as (trees, tree):
        assert trees.entries(tree).keys() & files.keys() == {"tests/.env"}

    task = bench.task("built", image=None, dockerfile="Dockerfile")
    (task.folder / "Dockerfile").write_text("FROM scratch\nCOPY . .\n")
    (task.folder / ".env").write_text(files[".env"])
    write_build_context(task, context := io.BytesIO())
    context.seek(0)
    with tarfile.open(fileobj=context) as archive:
        assert archive.getnames() == ["Dockerfile"]


@pytest.mark.parametrize(
    ("path", "last_text"), [("app/.env.local", f"OPENAI_API_KEY={KEY}"), (".env", "DEBUG=1")]
)
def test_a_task_whose_repository_has_the_key_is_refused(env_file, bench, provider, path, last_text):
    env_file.write_text(f"OPENAI_API_KEY={KEY}")
    repo = bench.folder / "repo"
    commit(repo, shop.FILES | {path: f"OPENAI_API_KEY='{KEY}'"})
    task = bench.task(repo=str(repo), base_commit=commit(repo, {path: last_text}))
    options = {"task": task, "model": "openai/a", "api_base": provider.url}
    with pytest.raises(InputError, match=f"repo: {path} has the model's key") as refusal:
        bench.run(**options)
    assert KEY not in str(refusal.value) and not provider.requests
    assert find_source(task).find_secrets([f"{KEY}-renewed"]) is None


def test_a_local_sandbox_cannot_read_the_file_in_a_folder_that_it_is_shown(env_file, monkeypatch):
    env_file.write_text(f"OPENAI_API_KEY={KEY}")
    monkeypatch.setattr(bubblewrap, "_SYSTEM", (str(env_file.parent),))
    assert bubblewrap.command(network=False)[-3:] == ["--ro-bind", "/dev/null", str(env_file)]
