"""Proxy and certificate variables, with an API and a proxy of our own on loopback."""

import ssl
import subprocess
from pathlib import Path

import pytest
import trio

from botkit import Supervisor
from botkit.config import ConfigError, Secret
from botkit.ops import Heartbeat, run_command
from botkit.reads import HttpClient, ProviderError, RetryPolicy
from botkit.testing import capture_events
from bots.quoter.cli import bot as quoter
from tests.support import ROOT


async def answering(nursery, word, tls=None):
    """The port of a server that answers any request with `word`."""

    async def answer(stream):
        try:
            await stream.receive_some()
            await stream.send_all(
                f'HTTP/1.1 200 OK\r\ncontent-length: {len(word) + 2}\r\n\r\n"{word}"'.encode()
            )
        except trio.BrokenResourceError:  # the client did not trust us
            pass

    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    served = trio.SSLListener(listener, tls, https_compatible=True) if tls else listener
    await nursery.start(trio.serve_listeners, answer, [served])
    return listener.socket.getsockname()[1]


async def who_answers(url):
    async with HttpClient("api", Secret(url), retry=RetryPolicy(attempts=1)) as http:
        return await http.read("/", str)


@pytest.mark.parametrize(
    ("variables", "who"),
    [
        ("HTTP_PROXY=http://{proxy}", "proxy"),
        ("all_proxy={proxy}", "proxy"),
        ("HTTP_PROXY={proxy} NO_PROXY=fd12:3456::/48,.invalid,10.0.0.0/8,127.0.0.1:1,[", "proxy"),
        ("HTTP_PROXY={proxy} NO_PROXY=https://127.0.0.1", "proxy"),
        ("HTTP_PROXY={proxy} NO_PROXY=127.0.0.0/8", "api"),
        ("HTTP_PROXY={proxy} NO_PROXY=localhost,{api}", "api"),
        ("HTTP_PROXY={proxy} no_proxy=a,*", "api"),
        ("HTTPS_PROXY=socks://{proxy}", "api"),
        ("NO_PROXY=127.0.0.1,fd12:3456::/48", "api"),
        ("ALL_PROXY=socks://{proxy}/ NO_PROXY=127.0.0.1", "api"),
        ("ALL_PROXY=socks5://{proxy}/ NO_PROXY=127.0.0.1", "api"),
        ("SSL_CERT_FILE=gone.pem", "api"),
    ],
)
async def test_only_the_variables_that_bear_on_a_url_count(nursery, monkeypatch, variables, who):
    hosts = {name: f"127.0.0.1:{await answering(nursery, name)}" for name in ("api", "proxy")}
    for pair in variables.format(**hosts).split():
        monkeypatch.setenv(*pair.split("="))
    assert await who_answers(f"http://{hosts['api']}") == who


@pytest.mark.parametrize(
    ("entry", "who"), [("LOCALHOST", "api"), (".localhost", "api"), ("host", "proxy")]
)
async def test_no_proxy_takes_whole_names(nursery, monkeypatch, entry, who):
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{await answering(nursery, 'proxy')}")
    monkeypatch.setenv("NO_PROXY", entry)
    assert await who_answers(f"http://localhost:{await answering(nursery, 'api')}") == who


async def test_a_private_certificate_is_trusted_only_through_its_variable(nursery, monkeypatch):
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=api"
    extension = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *extension], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    url = f"https://127.0.0.1:{await answering(nursery, 'api', tls)}"
    with pytest.raises(ProviderError, match="network"):
        await who_answers(url)
    monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    assert await who_answers(url) == "api"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks://me:hunter2@127.0.0.1:1"),
        ("ALL_PROXY", "socks5://me:hunter2@127.0.0.1:1"),
        ("https_proxy", "http://127.0.0.1:hunter2"),
        ("HTTPS_PROXY", "http://127.0.0.1:99999"),
        ("HTTPS_PROXY", "http://"),
        ("SSL_CERT_FILE", "gone.pem"),
        ("SSL_CERT_FILE", __file__),
        ("SSL_CERT_DIR", "gone"),
    ],
    ids=lambda value: value[-16:],
)
def test_a_variable_that_cannot_be_used_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=f"^{name}: ") as raised:
        HttpClient("api", Secret("https://api.invalid"))
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None


def test_a_command_exits_2_for_it(capsys):
    Path("quoter-bot.yaml").write_text((ROOT / "examples/quoter-bot.yaml").read_text())
    urls = "RPC_URL=https://rpc.invalid\nMORPHO_API_BASE_URL=https://api.invalid\n"
    Path("x.env").write_text(f"{urls}SSL_CERT_FILE=gone.pem\n")
    assert run_command(quoter, ["setup-check", "--readonly", "--env-file", "x.env"]) == 2
    assert "SSL_CERT_FILE: cannot be read" in capsys.readouterr().err


async def test_a_heartbeat_that_it_breaks_does_not_crash(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "gone.pem")
    with capture_events() as events:
        await Heartbeat(Secret("https://beat.invalid"), Supervisor("bot")).run()
    (failure,) = events.named("heartbeat.failed")
    assert "SSL_CERT_FILE" in failure.message
