import asyncio

import pytest
from starlette.responses import Response

from ctsyn_core.ui.browser_cookie import BrowserCookieMiddleware


def get_cookie_header(path, headers):
    messages = []

    async def send(message):
        messages.append(message)

    encoded_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
    scope = {"type": "http", "scheme": "http", "path": path, "headers": encoded_headers}
    asyncio.run(BrowserCookieMiddleware(Response())(scope, None, send))
    return dict(messages[0]["headers"]).get(b"set-cookie", b"").decode()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_cookie_is_renewed_and_secure_behind_tls_proxy(scheme):
    headers = {"cookie": f"ctsyn_browser={'b' * 64}", "referer": f"{scheme}://localhost/"}
    header = get_cookie_header("/_stcore/health", headers)
    assert header.startswith(f"ctsyn_browser={'b' * 64};")
    assert header.endswith("; Secure") == (scheme == "https")


@pytest.mark.parametrize(("path", "site"), [("/static/index.js", "same-origin"), ("/_stcore/health", "cross-site")])
def test_cacheable_and_cross_site_responses_set_no_cookie(path, site):
    assert get_cookie_header(path, {"sec-fetch-site": site}) == ""
