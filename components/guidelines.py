"""One patient's guideline audit: the model, the rules and the language model side by side."""

from dataclasses import dataclass, replace
from datetime import datetime

import pandas as pd
import streamlit as st

from core.commands.audit_patient import audit_store, opinion_job, start_opinion
from core.guidelines.catalogue import CONDITIONS, QUANTITIES, RECOMMENDATIONS, UNREVIEWED
from core.guidelines.chart import CHART_HOURS, Document
from core.guidelines.cohort import advice_to_show
from core.guidelines.consultations import Consultation, chart_of
from core.guidelines.documents import with_documents
from core.guidelines.patient import Patient
from core.guidelines.recorded import Recorded, recorded_cases
from core.guidelines.verdicts import ModelAdvice, ShownAdvice, alerts, headline, shown_advice
from core.jobs import Job, JobStatus

from .access import current_user, record
from .guideline_entry import draw_questions, draw_review
from .html import draw, draw_choices
from .shell import Page, show_progress


@dataclass(frozen=True)
class Audit:
    """`consultation` is None if the site has no language model."""

    patient: Patient
    model: ModelAdvice
    consultation: Consultation | None

    @property
    def advice(self) -> ShownAdvice:
        return shown_advice(self.model.choice, self.patient.ruling)


def audit_of(page: Page, stay: int, time: datetime, model: ModelAdvice) -> Audit:
    """A patient who is still ventilated is audited as if extubated at `time`. The language model is not called."""
    store, recorded = audit_store(page.site), _recorded(page.build, int(stay), time, page)
    patient = Patient.of(recorded, store.answers.of(recorded.hospitalization_id))
    if store.consultations is None:
        return Audit(patient, model, None)
    documents = _documents(page.build, recorded.stay, time, page, patient)
    return Audit(patient, model, store.consultations.about(patient, chart_of(patient, documents, model)))


def advice_for(page: Page, moments: pd.DataFrame) -> list[ShownAdvice]:
    """What a list of patients may show of each row's `advice`, at its `stay` and `time`."""
    return advice_to_show(page.bedside.dataset, moments, audit_store(page.site))


def draw_verdicts(page: Page, audit: Audit) -> None:
    patient, consultation, job = audit.patient, audit.consultation, _job(page, audit)
    status = job.status() if consultation else None
    if consultation and status and status.error:
        consultation = replace(consultation, problem=failure_of(status))
    asking = bool(status and status.active)
    opinion = consultation.opinion if consultation else None
    choice = draw_choices(
        "guideline_verdicts",
        key="guideline-verdicts",
        alerts=alerts(audit.model.choice, patient.ruling, consultation.verdict if consultation else None),
        model=audit.model,
        advice=audit.advice,
        patient=patient,
        unchecked=patient.unchecked_against(audit.advice.mode),
        consultation=consultation,
        llm_advice=opinion and shown_advice(opinion.preferred, patient.ruling),
        asking=asking,
        headline=headline,
        conditions=CONDITIONS,
        quantities=QUANTITIES,
        recommendations=RECOMMENDATIONS,
        chart_hours=CHART_HOURS,
        unreviewed=UNREVIEWED,
    )
    if choice == "ask" and consultation and not asking:
        record("asked the language model", patient.recorded.hospitalization_id, repeats=True)
        start_opinion(page.site, page.bedside.dataset, patient.recorded.stay, patient.recorded.time, audit.model)
        st.rerun()
    if asking:
        show_progress(job)


def draw_details(page: Page, audit: Audit) -> None:
    """The questions, the values that the rules were given, and the review."""
    st.subheader("What the records cannot tell", anchor="questions")
    draw_questions(page, audit.patient, audit.advice.mode)
    values, review = st.columns(2, gap="large")
    with values:
        st.subheader("What the rules were given")
        draw("guideline_case", patient=audit.patient, quantities=QUANTITIES, conditions=CONDITIONS)
    with review:
        st.subheader("Your review")
        draw_review(page, audit.patient, audit.model, audit.consultation or Consultation())


def failure_of(status: JobStatus) -> str:
    """The cause may name the language model's address, which is for admins."""
    cause = status.error if current_user().may("administer") else None
    return cause or "The language model did not answer. Try again, or tell an admin."


def _job(page: Page, audit: Audit) -> Job:
    recorded = audit.patient.recorded
    return opinion_job(page.site, page.bedside.dataset, recorded.stay, recorded.time)


@st.cache_resource(max_entries=64, show_spinner=False)
def _recorded(build: str, stay: int, time: datetime, _page: Page) -> Recorded:
    return next(recorded_cases(_page.bedside.dataset, pd.DataFrame({"stay": [stay], "time": [time]})))


@st.cache_resource(max_entries=16, show_spinner=False)
def _documents(build: str, stay: int, time: datetime, _page: Page, _patient: Patient) -> list[Document]:
    return next(with_documents(_page.bedside.dataset, [_patient]))[1]
