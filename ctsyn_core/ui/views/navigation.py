"""The pages and the links between them. A tab's URL names its workspace, so that a reload opens the same one."""

from typing import Literal

import streamlit as st

PAGE_NAMES = ("Upload", "Describe", "Train", "Preview", "Download")
WORKSPACE_PARAMETER = "table"


def get_page_path(page_name: str) -> str:
    return f"pages/{page_name.lower()}.py"


def switch_page(page_name: str) -> None:
    st.switch_page(get_page_path(page_name), query_params=st.query_params.to_dict())


def redirect_to_first_page() -> None:
    switch_page(PAGE_NAMES[0])


def render_page_link(page_name: str, icon: str) -> None:
    st.page_link(get_page_path(page_name), label=page_name, icon=icon, query_params=st.query_params.to_dict())


def render_page_button(label: str, page_name: str, button_type: Literal["primary", "secondary"]) -> None:
    if st.button(label, type=button_type, icon=":material/arrow_forward:", icon_position="right"):
        switch_page(page_name)
