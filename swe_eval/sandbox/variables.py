"""The environment variables that commands get. Of the host's, only setup sees any."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.files import MAX_TEXT_BYTES, read_bytes
from swe_eval.redaction import keep_secret
from swe_eval.sandbox.sandbox import Sandbox

FIXED = {
    # Nothing waits for a person.
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "GIT_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # Tests behave alike on every machine.
    "TZ": "UTC",
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    # A command that is killed has still shown what it printed.
    "PYTHONUNBUFFERED": "1",
}

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_INDEXES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_DEFAULT_TIMEOUT"),
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "GOPROXY", "GOPRIVATE", "GONOSUMDB"),
)
# Named on the host and never in a task, which could otherwise ask for any key.
SECRETS_VARIABLE = "SWE_EVAL_SETUP_SECRETS"
MIN_SECRET_LENGTH = 6
MIN_TOKEN_LENGTH = 16
_LOGIN = re.compile(r"(?<=://)(?P<user>[^/@\s:]*)(:(?P<password>[^/@\s]*))?@")
_CA_BUNDLES = (
    "SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
)
_SHELL_OWN = ("_", "SHLVL", "PWD", "OLDPWD", "PS1", "LS_COLORS")


def lent_secrets() -> dict[str, str]:
    """Each with its variable: those that the user names, and logins in the lent addresses."""
    secrets = {os.environ[name]: name for name in _secret_names()}
    for name in _PROXIES + _INDEXES + _secret_names():
        for login in _LOGIN.finditer(os.environ.get(name, "")):
            user, password = login["user"], login["password"] or ""
            secrets[login[0]] = name
            # A short name or a plain word, such as 'deploy', is in many an innocent file too.
            if len(user) >= MIN_TOKEN_LENGTH:
                secrets[user] = name
            if len(password) >= MIN_TOKEN_LENGTH or not re.fullmatch("[a-z-]*", password):
                secrets[password] = name
    secrets = {value: name for value, name in secrets.items() if len(value) >= MIN_SECRET_LENGTH}
    for value, name in secrets.items():
        keep_secret(value, name)
    return secrets


def _secret_names() -> tuple[str, ...]:
    names = tuple(re.findall(r"[^\s,]+", os.environ.get(SECRETS_VARIABLE, "")))
    if not all(name in os.environ for name in names):  # what is wrong may be a secret itself
        raise InputError(
            f"{SECRETS_VARIABLE}: names a variable that is not set. Give names, not values, as in "
            f"{SECRETS_VARIABLE}=NPM_TOKEN,PIP_TOKEN, and export each of them."
        )
    return names


@contextmanager
def network_variables(sandbox: Sandbox) -> Iterator[dict[str, str]]:
    """The host's proxy, indexes, secrets and CA bundle, lent for setup and kept in no image."""
    names = _PROXIES + _INDEXES + _secret_names()
    variables = {name: os.environ[name] for name in names if name in os.environ}
    # Caches and logs hold addresses, with their passwords.
    variables |= {"PIP_NO_CACHE_DIR": "1", "npm_config_logs_max": "0"}
    bundles = (Path(os.environ.get(name, "")) for name in _CA_BUNDLES)
    lent = f"{sandbox.scratch}/host-ca.pem"
    if bundle := next((path for path in bundles if path.is_file()), None):
        sandbox.write_files(sandbox.scratch, {Path(lent).name: read_bytes(bundle, MAX_TEXT_BYTES)})
        variables |= dict.fromkeys(_CA_BUNDLES, lent)
    yield variables
    sandbox.chore(f"rm -f {shlex.quote(lent)}")


def profile_variables(sandbox: Sandbox, then: str = ":") -> dict[str, str]:
    """What .bashrc changes, such as an activated environment, and what `then` does after it.

    The shell is interactive, to get past the guard that most .bashrc files begin with, and is
    not a login shell, which would reset the image's PATH.
    """
    show = shlex.quote(f"{then}; /usr/bin/env -0 >&3")
    plain, interactive = (
        dict(
            entry.split("=", 1)
            for entry in output.decode(errors="replace").split("\0")
            if "=" in entry
        )
        for output in (
            sandbox.chore("env -0; true"),
            sandbox.chore(f"bash -ic {show} 3>&1 >/dev/null; true"),
        )
    )
    return {
        name: value
        for name, value in interactive.items()
        if plain.get(name) != value
        and name.isidentifier()
        and name not in (*_SHELL_OWN, "SWE_EVAL_CALL")
    }
