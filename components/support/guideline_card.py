"""One patient's guideline audit: the model, the rules and the language model side by side."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import streamlit as st

from offvent.components.shell.access import changing, for_admins
from offvent.components.shell.html import draw, draw_choices
from offvent.components.shell.page import Page, show_progress
from offvent.components.support.cases import cases_at
from offvent.components.support.guideline_entry import draw_questions
from offvent.components.support.guideline_review import draw_review
from offvent.core.guidelines.catalogue import MODES, QUANTITIES, RECOMMENDATIONS, UNREVIEWED
from offvent.core.guidelines.chart import CHART_HOURS, Document
from offvent.core.guidelines.consultations import Consultation, chart_of
from offvent.core.guidelines.documents import with_documents
from offvent.core.guidelines.measured import ON_VENTILATOR
from offvent.core.guidelines.patient import Patient
from offvent.core.guidelines.verdicts import ModelAdvice, alerts, headline
from offvent.core.results.templates import render
from offvent.core.site.audits import audit_store, opinion_job, start_opinion
from offvent.core.storage.jobs import Job


@dataclass(frozen=True)
class Audit:
    """One patient's guideline audit. `consultation` is None if the site has no language model."""

    patient: Patient
    model: ModelAdvice
    consultation: Consultation | None


def audit_of(page: Page, stay: int, time: datetime, model: ModelAdvice) -> Audit:
    """Audit one `stay` at `time` (UTC) against the guidelines.

    A patient who is still ventilated is audited as if extubated at `time`. The language model is not called.
    """
    store, [recorded] = audit_store(page.site), cases_at(page, [(stay, time)])
    patient = Patient.of(recorded, store.answers.of(recorded.hospitalization_id))
    if store.consultations is None:
        return Audit(patient, model, None)
    documents = _documents(page.build, recorded.stay, time, page, patient)
    consultation = store.consultations.about(patient, chart_of(patient, documents, model))
    if page.bedside.silent and consultation.opinion:
        # An opinion from before the trial can quote the model's risks.
        blind = consultation.opinion.model_copy(update={"alignment_explanation": None})
        consultation = replace(consultation, opinion=blind)
    return Audit(patient, model, consultation)


def draw_verdicts(page: Page, audit: Audit) -> None:
    recorded, job = audit.patient.recorded, _job(page, audit)
    status = job.status() if audit.consultation else None
    if audit.consultation and status and status.error:
        problem = status.error if status.cancelled else f"The language model did not answer. {for_admins(status.error)}"
        audit = replace(audit, consultation=replace(audit.consultation, problem=problem))
    asking = bool(status and status.active)
    choice = draw_choices("guideline_verdicts", key="guideline-verdicts", **_verdicts(audit, asking=asking))
    if choice == "ask" and audit.consultation and not asking:
        with changing("asked the language model", recorded.hospitalization_id):
            start_opinion(page.site, page.bedside.dataset, recorded.stay, recorded.time, audit.model)
        st.rerun()
    # The questions below are drawn afresh if the number of elements before them changes.
    with st.container():
        if asking:
            show_progress(job, "patients")


def verdicts_html(page: Page, audit: Audit) -> str:
    """Render the audit's verdicts for the printed summary."""
    return render("guideline_verdicts", **_verdicts(audit, printed=True))


def draw_details(page: Page, audit: Audit) -> None:
    """The questions, the values that the rules were given, and the review."""
    llm = audit.consultation and audit.consultation.opinion
    suggested = [mode for mode in MODES if llm and llm.preferred in (mode, "either")]
    questions, rest = st.columns(2, gap="large")
    with questions:
        st.subheader("What the records cannot tell", anchor="questions")
        draw_questions(page, audit.patient, [audit.model.choice, *suggested])
    with rest:
        st.subheader("What the rules were given")
        draw(
            "guideline_case",
            patient=audit.patient,
            quantities=QUANTITIES,
            plain_mark=ON_VENTILATOR,
        )
        st.subheader("Your review")
        draw_review(page, audit.patient, audit.model, audit.consultation or Consultation())


def _verdicts(audit: Audit, *, asking: bool = False, printed: bool = False) -> dict[str, Any]:
    patient, llm = audit.patient, audit.consultation.verdict if audit.consultation else None
    return vars(audit) | {
        "alerts": alerts(audit.model.choice, patient.ruling, llm, patient.suspected),
        "asking": asking,
        "printed": printed,
        "offer": not (asking or printed),
        "headline": headline,
        "quantities": QUANTITIES,
        "recommendations": RECOMMENDATIONS,
        "chart_hours": CHART_HOURS,
        "unreviewed": UNREVIEWED,
    }


def _job(page: Page, audit: Audit) -> Job:
    recorded = audit.patient.recorded
    return opinion_job(page.site, page.bedside.dataset, recorded.stay, recorded.time)


@st.cache_resource(max_entries=16, show_spinner=False)
def _documents(build: str, stay: int, time: datetime, _page: Page, _patient: Patient) -> list[Document]:
    return next(with_documents(_page.bedside.dataset, [_patient]))[1]
