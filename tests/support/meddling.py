"""Changing what a provider answers. Each function returns another that undoes it."""

from botkit.testing.jsonrpc import answer_some, calls_in, replies_in, respond


def intercept(provider, middleware):
    """Have `await middleware(request, inner)` answer each request."""
    return provider.intercept(middleware)


def per_call(provider, change):
    """`change(call)` may answer a JSON-RPC call with {"result": ...} or {"error": ...}.

    A call that it answers never reaches the node.
    """

    async def middleware(request, inner):
        return await answer_some(request, [change(call) for call in calls_in(request)], inner)

    return provider.intercept(middleware)


def rewrite(provider, change):
    """`change(call, reply)` edits the node's reply to each JSON-RPC call, in place."""

    async def middleware(request, inner):
        response, calls = await inner(request), calls_in(request)
        if not (replies := replies_in(response, calls)):
            return response
        for call, reply in zip(calls, replies, strict=True):
            change(call, reply)
        return respond(request, replies)

    return provider.intercept(middleware)
