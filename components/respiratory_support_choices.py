"""The widgets that choose a cohort of patients given NIV or HFNC."""

import streamlit as st

from core.support.choices import EXTENSION, OUTCOMES, SETTINGS, Choices, Setting

SETTING_KEY = "support-setting"
_DEFAULT = Choices()


def choose_setting() -> Setting:
    setting: Setting | None = st.segmented_control(
        "Setting",
        list(SETTINGS),
        format_func=SETTINGS.__getitem__,
        default=None if SETTING_KEY in st.session_state else _DEFAULT.setting,
        required=True,
        key=SETTING_KEY,
        persist_state="session",
    )
    return setting or _DEFAULT.setting


def choose() -> Choices:
    """Each new choice means training a model, so they are sent together."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        setting = choose_setting()
        with st.popover("Outcome and gate"), st.form("support-choices", border=False, width=340):
            outcome = st.selectbox(
                "Outcome",
                list(OUTCOMES),
                format_func=OUTCOMES.__getitem__,
                key="support-outcome",
                persist_state="session",
            )
            days = st.slider(
                "Within (days)",
                1,
                28,
                round(_DEFAULT.window_hours / 24),
                help="Death or discharge to hospice counts until the end of the stay.",
                key="support-days",
                persist_state="session",
            )
            share = st.slider(
                "Share kept, of those likeliest to be intubated (%)",
                10,
                100,
                100,
                step=10,
                help="Lu et al. studied only patients whom an earlier model put at high risk of intubation.",
                key="support-share",
                persist_state="session",
            )
            st.form_submit_button("Apply", type="primary")
    choices = Choices(setting=setting, outcome=outcome, window_hours=24 * days, risk_share=share / 100)
    if choices.is_extension:
        st.caption(EXTENSION)
    return choices
