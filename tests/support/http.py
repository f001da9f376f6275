"""An `HttpClient` of a stand-in provider."""

from botkit.config import Secret
from botkit.reads import HttpClient
from botkit.testing import network

URL = Secret("https://user:hunter2pass@api.invalid/v2/SECRETKEY?token=SECRETKEY")


def client(provider, *urls, **options):
    with network(provider):
        return HttpClient("api", *(urls or [URL]), **options)


def value(json):
    return json["value"] + 0
