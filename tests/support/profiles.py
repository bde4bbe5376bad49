"""A file of model profiles that points at the scripted provider."""

import pytest

KEY, TOKEN = "kk-0123456789abcdef", "tt-0123456789abcdef"
PROFILES = """models:
  house:
    model: openai/scripted
    api_base: URL
    api_key_env: HOUSE_PASS
    headers: {X-Team: 7, X-Gateway: "Bearer ${GATEWAY}"}
    reasoning_effort: high
    price: {input: 3, output: 15}
    context_window: 128000
    requests_per_minute: 120
"""


@pytest.fixture
def profiles(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("HOUSE_PASS", KEY)
    monkeypatch.setenv("GATEWAY", TOKEN)
    path = tmp_path / "models.yaml"
    path.write_text(PROFILES.replace("URL", provider.url))
    return path
