"""The entry point for `streamlit run app.py` and `ctsyn app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware

from ctsyn_core.ui.browser_cookie import BrowserCookieMiddleware
from ctsyn_core.ui.job_queue import stop_workers
from ctsyn_core.ui.views.navigation import PAGE_NAMES, get_page_path, redirect_to_first_page


def run_current_page() -> None:
    pages = [st.Page(get_page_path(page_name)) for page_name in PAGE_NAMES]
    st.navigation([st.Page(redirect_to_first_page, title="CTSyn", default=True), *pages], position="hidden").run()


@asynccontextmanager
async def stop_jobs_at_shutdown(app: st.App) -> AsyncIterator[None]:
    """After SIGTERM, uvicorn re-raises the signal, so `atexit` handlers do not run."""
    yield
    stop_workers()


app = st.App(run_current_page, lifespan=stop_jobs_at_shutdown, middleware=[Middleware(BrowserCookieMiddleware)])
