import pytest
from e2b.sandbox_domains import SUPPORTED_SANDBOX_DOMAINS

from core.model.errors import HostError
from space.migration import diverting, hosted

PROXY = {"https_proxy": "http://proxy.test"}


def test_every_domain_that_the_sdk_knows_is_covered():
    assert set(SUPPORTED_SANDBOX_DOMAINS) <= set(hosted.DOMAINS)


@pytest.mark.parametrize(
    ("env", "filed", "first"),
    [
        ({}, "", "127.0.0.1"),
        (PROXY | {"NO_PROXY": "mine.test"}, "E2B_API_URL=https://api.e2b.app", "mine.test"),
        (PROXY, "export no_proxy = 'filed.test' # Ours.\r\n# E2B_API_URL=", "filed.test"),
        ({}, "NO_PROXY=filed.test\nE2B_API_URL=", "filed.test"),
    ],
)
def test_the_programs_own_exemptions_are_kept(tmp_path, env, filed, first):
    (tmp_path / ".env").write_text(filed)
    variables = diverting.exemptions(env, tmp_path)
    names = variables["no_proxy"].split(",")
    assert (names[0], variables["NO_PROXY"]) == (first, variables["no_proxy"])
    assert {"localhost", *hosted.HOSTS} <= set(names)


def test_an_exemption_of_everything_stays_as_it_is(tmp_path):
    (tmp_path / ".env").mkdir()
    assert diverting.exemptions(PROXY | {"no_proxy": "*"}, tmp_path)["NO_PROXY"] == "*"


@pytest.mark.parametrize("exempt", ["NO_PROXY=corp.test", "no_proxy="])
def test_a_file_that_could_send_the_key_through_a_proxy_is_refused(tmp_path, exempt):
    (tmp_path / ".env").write_text(f"HTTPS_PROXY=http://proxy.test\n{exempt}\n")
    (tmp_path / ".env.local").write_text("E2B_API_URL=\n")
    with pytest.raises(HostError, match="through your proxy"):
        diverting.exemptions({}, tmp_path)
