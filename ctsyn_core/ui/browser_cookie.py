"""The cookie that identifies a browser. The server sets it, because Safari expires a script's cookies in a week."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE_NAME = "ctsyn_browser"
_COOKIE_MAX_AGE_SECONDS = 400 * 86_400
"""The maximum that browsers allow. Every visit renews the cookie."""
_HEALTH_PATH = "/_stcore/health"


def resolve_browser_id(cookie: object) -> str:
    """Return `cookie` if it is a well-formed id, otherwise a new random id."""
    return cookie if isinstance(cookie, str) and re.fullmatch(r"[0-9a-f]{64}", cookie) else secrets.token_hex(32)


class BrowserCookieMiddleware:
    """Sets the cookie on the health check, which the frontend fetches before it opens its WebSocket.

    The page's own response is unsuitable: after a link from another site, its request lacks `SameSite=Strict`
    cookies, so a new id would overwrite the user's.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Set-Cookie", _format_cookie(HTTPConnection(scope)))
            await send(message)

        is_health_check = scope["type"] == "http" and scope["path"].endswith(_HEALTH_PATH)
        # A user can follow a cross-site link to the health check too.
        sets_cookie = is_health_check and HTTPConnection(scope).headers.get("sec-fetch-site") != "cross-site"
        await self._app(scope, receive, send_with_cookie if sets_cookie else send)


def _format_cookie(request: HTTPConnection) -> str:
    browser_id = resolve_browser_id(request.cookies.get(COOKIE_NAME))
    # Behind a TLS proxy, only the referrer has the browser's scheme.
    is_secure = request.scope["scheme"] == "https" or request.headers.get("referer", "").startswith("https:")
    attributes = f"Path=/; Max-Age={_COOKIE_MAX_AGE_SECONDS}; HttpOnly; SameSite=Strict"
    return f"{COOKIE_NAME}={browser_id}; {attributes}{'; Secure' if is_secure else ''}"
