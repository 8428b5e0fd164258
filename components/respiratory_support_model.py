"""The site's model of NIV against HFNC on a page: found, being trained, or lacking."""

import streamlit as st

from core.commands.support import start_training, support_job
from core.support.choices import Choices
from core.support.cohort import SupportCohort, support_cohort
from core.support.store import SupportModel, stored_model

from .access import checked, current_user, record
from .html import draw, notice
from .shell import Page, explaining, show_progress


def model_or_progress(page: Page, choices: Choices, *, say_too_few: bool = True) -> SupportModel | None:
    """With no model it starts training one and shows the progress, or else says why it cannot."""
    site, dataset = page.site, page.bedside.dataset
    with explaining(stop=True):
        job, model = support_job(site, choices), stored_model(site.folder, dataset, choices)
    status = job.status()
    failed = status is not None and status.state == "failed" and status.goal == dataset.folder.name
    if model is None and not (status and status.active):
        if problem := cohort_of(page, choices).too_few:
            if say_too_few:
                notice(problem, "warning", "No model.")
            return None
        if not failed:
            start_training(site, dataset, choices)
            status = job.status()
    if status and status.active:
        show_progress(job)
    elif status and failed:
        notice(status.error or "", "error", f"The model could not be {'retrained' if model else 'trained'}.")
        if model is None:
            st.button("Try again", on_click=checked(start_training), args=(site, dataset, choices))
    return model and _shared(str(model.folder), model)


def cohort_of(page: Page, choices: Choices) -> SupportCohort:
    return _cohort(page.build, choices.key, page, choices)


def draw_provenance(page: Page, choices: Choices, model: SupportModel | None) -> None:
    """Who the model learnt from or, with no model, who it would."""
    source = model.card if model else cohort_of(page, choices)
    with st.expander("Who the model learnt from" if model else "Who could be learnt from"):
        card = model and model.card
        draw(
            "support_cohort", flow=source.flow, absent=source.absent, choices=choices, card=card, timezone=page.timezone
        )
        if model and current_user().may("administer") and st.button("Retrain on this export"):
            record("retrained model", detail=choices.title, repeats=True)
            start_training(page.site, page.bedside.dataset, choices, retrain=True)
            st.rerun()


@st.cache_resource(max_entries=6, show_spinner="Finding the patients")
def _cohort(build: str, key: str, _page: Page, _choices: Choices) -> SupportCohort:
    return support_cohort(_page.bedside.dataset, _choices)


@st.cache_resource(max_entries=6, show_spinner=False)
def _shared(folder: str, _model: SupportModel) -> SupportModel:
    """One object for all reruns, since it keeps the networks that it has loaded."""
    return _model
