import streamlit as st

from components.access import current_user
from components.menu import may_open, show_menu
from components.server import server_options
from components.shell import open_frame
from components.warm_up import end_warm_up


def visit() -> None:
    """A page that the user may not open is not run, so it is closed even if it forgets its frame."""
    end_warm_up()
    user = current_user()
    page = show_menu(user)
    if may_open(user, page.title):
        page.run()
    else:
        open_frame(page.title)


# `streamlit run` imports this file and serves `app`. Streamlit's `AppTest` runs it as a script instead.
if __name__ == "__main__":
    visit()
else:
    app = st.App(visit, **server_options())
