"""An API that wants each request signed, and a write that must reach one host only, and once."""

import hmac
from collections.abc import Generator

import httpx

from botkit import emit, listen
from botkit.config import Secret
from botkit.ops import Printer
from botkit.reads import HttpClient
from botkit.testing import Provider, network, simulate

KEY = Secret("a key from the exchange")


def signature(request: httpx.Request) -> str:
    signed = request.method.encode() + request.url.raw_path + request.content
    return hmac.new(KEY.reveal().encode(), signed, "sha256").hexdigest()


class HmacAuth(httpx.Auth):
    """Signs each request, retries included."""

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["x-signature"] = signature(request)
        yield request


async def trade(api: HttpClient) -> None:
    price = await api.read("/quote", lambda json: int(json["price"]))  # retried, as that is safe
    order = await api.write("/orders", lambda json: json["id"], body={"at": price}, one_host=True)
    emit("order.placed", f"order {order} is placed at {price}")
    await api.write(f"/orders/{int(order)}", lambda _: None, method="DELETE", one_host=True)
    emit("order.deleted", f"order {order} is deleted")


async def exchange(request: httpx.Request) -> httpx.Response:
    """Stands in for the exchange's server."""
    if request.headers.get("x-signature") != signature(request):
        return httpx.Response(401)
    return httpx.Response(200, json={"price": 2000, "id": 7})


async def on_a_stand_in_exchange() -> None:
    provider = Provider(exchange)
    provider.fail_next(503)
    with network(provider):
        async with HttpClient(
            "exchange", Secret("http://exchange.invalid"), auth=HmacAuth()
        ) as api:
            await trade(api)


if __name__ == "__main__":
    with listen(Printer()):
        simulate(on_a_stand_in_exchange)
