"""The site's model of respiratory support on a page: found, being trained, or lacking."""

from datetime import datetime

import streamlit as st

from offvent.components.shell.access import changing, current_user
from offvent.components.shell.html import draw
from offvent.components.shell.page import Page, draw_stopped, explaining, show_progress, starting
from offvent.core.site.support import start_training, support_job
from offvent.core.support.cohort import SupportCohort, about_absent, support_cohort
from offvent.core.support.criteria import SupportCriteria
from offvent.core.support.store import SupportModel, stored_model


def model_or_progress(page: Page, choices: SupportCriteria) -> SupportModel | None:
    """Return the stored model. With none, start training one and show the progress, unless the patients are too few."""
    site, dataset = page.site, page.bedside.dataset.history
    with explaining(stop=True):
        job, model = support_job(site, choices), stored_model(site.folder, dataset, choices)
    status = job.status()
    failed = status is not None and status.state == "failed" and status.target == dataset.folder.name
    if model is None and not (status and status.active):
        if cohort_of(page, choices).too_few:
            return None
        if not failed:
            start_training(site, dataset, choices)
            status = job.status()
    if status and status.active:
        show_progress(job, "administer" if model else "research")
    elif status and failed:
        draw_stopped(status, "Training", f"The model could not be {'retrained' if model else 'trained'}.")
        if model is None:
            st.button("Try again", on_click=starting(job, start_training), args=(site, dataset, choices))
    return model and _shared(str(model.folder), model)


def describe_too_few(page: Page, choices: SupportCriteria, time: datetime) -> str | None:
    """Say why the site can have no model, if it cannot. At an earlier `time` (UTC) later patients are not counted."""
    problem = cohort_of(page, choices).too_few
    if problem and time < page.bedside.dataset.end:
        return f"Too few patients to compare the {choices.arms.noun}s."
    return problem


def cohort_of(page: Page, choices: SupportCriteria) -> SupportCohort:
    return _cohort(str(page.bedside.dataset.history.folder), choices.key, page, choices)


def draw_provenance(page: Page, choices: SupportCriteria, model: SupportModel | None) -> None:
    """Who the model learnt from or, with no model, who it would."""
    source = model.card if model else cohort_of(page, choices)
    with st.expander("Who the model learnt from" if model else "Who a model could learn from"):
        card, remarks = model and model.card, about_absent(source.absent)
        draw("support_cohort", flow=source.flow, remarks=remarks, choices=choices, card=card, timezone=page.timezone)
        if model and current_user().may("administer") and st.button("Retrain on this export"):
            with changing("asked to retrain the support model", detail=choices.title, needs="administer") as change:
                start_training(page.site, page.bedside.dataset.history, choices, retrain=True, by=change.by)
            st.rerun()


@st.cache_resource(max_entries=6, show_spinner="Finding the patients")
def _cohort(build: str, key: str, _page: Page, _choices: SupportCriteria) -> SupportCohort:
    return support_cohort(_page.bedside.dataset.history, _choices)


@st.cache_resource(max_entries=6, show_spinner=False)
def _shared(folder: str, _model: SupportModel) -> SupportModel:
    """One object for all reruns, since it keeps the networks that it has loaded."""
    return _model
