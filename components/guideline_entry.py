"""What a clinician enters in a guideline audit: answers, each stored as it is clicked, and a review."""

from collections.abc import Mapping, Sequence

import streamlit as st

from core.commands.audit_patient import audit_store
from core.errors import UserError
from core.guidelines.answers import REPLIES, Reply
from core.guidelines.catalogue import MODES, TAGS, forbidding
from core.guidelines.conditions import QUESTIONS, Finding
from core.guidelines.consultations import Consultation
from core.guidelines.patient import Patient
from core.guidelines.reviews import COMMENT_CHARACTERS, ERRORS, HARMS, Review, what_was_shown
from core.guidelines.verdicts import SOURCES, ModelAdvice
from core.workspace import digest

from .access import checked, current_user, record
from .html import draw, notice
from .shell import Page

_LABELS = {"yes": "Yes", "no": "No", "not_sure": "Not sure"}
_NOTICE = "guideline-notice"


def draw_questions(page: Page, patient: Patient, advised: Sequence[str | None]) -> None:
    """First those that could change the verdict or rule out an `advised` mode. One that is answered stays there."""
    suspected = [tag for tag in patient.suspected if TAGS[tag].effects]
    unchecked = [tag for mode in MODES if mode in advised for tag in patient.unchecked_against(mode)]
    pressing = {*patient.ruling.provisional, *unchecked, *suspected}
    first = [tag for tag, finding in patient.findings.items() if tag in pressing or finding.answered_by]
    recorded = patient.recorded.findings
    hinted = [tag for tag in first if tag in patient.suspected or (tag in recorded and recorded[tag].holds is None)]
    unhinted = [tag for tag in first if tag not in hinted]
    draw("guideline_standing", verdict=patient.headline, ruling=patient.ruling, pressing=len(pressing))
    _show_notice("answers")
    groups = {
        "Suggested by the records": hinted,
        "The illness": [tag for tag in unhinted if not TAGS[tag].effects],
        "Contraindications and danger signs": [tag for tag in unhinted if TAGS[tag].effects],
    }
    for title, tags in groups.items():
        if tags:
            with st.container(gap="xsmall"):
                _draw_group(page, patient, title, tags)
    others = [tag for tag in QUESTIONS if tag not in first]
    section = st.expander(
        "Other conditions, and those that the records tell", key="guideline-others", on_change="rerun"
    )
    if section.open:
        with section, st.container(gap="xsmall"):
            for tag in others:
                _draw_question(page, patient, tag)


def offer_high_extubation_risk(page: Page, patient: Patient) -> None:
    """For a patient whom the extubation model puts at high risk, if confirming that would change the rules' verdict."""
    tag = "high_extubation_risk"
    if tag in patient.ruling.provisional:
        with st.container(horizontal=True, vertical_alignment="center"):
            text = "The guideline rules count this high extubation risk only if you confirm it. They would then say"
            notice(f"{text}: {_if_yes(patient, tag)}.", "warning")
            st.button("Confirm high risk", on_click=checked(_store_answers), args=(page, patient, {tag: "yes"}))


def _draw_group(page: Page, patient: Patient, title: str, tags: Sequence[str]) -> None:
    # What the records hint at deserves an answer of its own.
    open_tags = [tag for tag in tags if patient.findings[tag] == Finding()]
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(f"**{title}**", width="stretch")
        if open_tags:
            replies = dict.fromkeys(open_tags, "no")
            st.button(
                "No to the rest",
                key=f"guideline-rest-{title}",
                on_click=checked(_store_answers),
                args=(page, patient, replies),
            )
    for tag in tags:
        _draw_question(page, patient, tag)


def _draw_question(page: Page, patient: Patient, tag: str) -> None:
    finding, recorded = patient.findings[tag], patient.recorded
    stated = finding.answered_by or finding.holds is not None
    # The control starts afresh whenever what is stored changes, here or in another browser.
    key = f"guideline-{tag}-{digest(page.site.name, recorded.hospitalization_id, recorded.time, finding)}"
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        draw(
            "guideline_question",
            question=QUESTIONS[tag]["ask"],
            finding=finding,
            now=recorded.time,
            if_yes=_if_yes(patient, tag),
        )
        st.segmented_control(
            QUESTIONS[tag]["ask"],
            list(REPLIES),
            default=next((reply for reply, holds in REPLIES.items() if stated and holds is finding.holds), None),
            format_func=_LABELS.__getitem__,
            required=bool(stated and not finding.answered_by),
            key=key,
            on_change=checked(lambda: _store_answers(page, patient, {tag: st.session_state[key] or "withdrawn"})),
            label_visibility="collapsed",
        )


def _if_yes(patient: Patient, tag: str) -> str:
    if patient.findings[tag].holds is not None:
        return ""
    if barred := [mode for mode in MODES if forbidding(mode, [tag])]:
        return f"no {' or '.join(barred)}"
    return patient.in_brief(patient.supposing(tag)) if tag in patient.ruling.provisional else ""


def _store_answers(page: Page, patient: Patient, replies: Mapping[str, Reply]) -> None:
    recorded = patient.recorded
    try:
        answers = audit_store(page.site).answers
        answers.add(recorded.hospitalization_id, recorded.time, replies, recorded.findings, current_user().id)
    except UserError as error:
        st.session_state[_NOTICE] = ("answers", str(error), "error")


def draw_review(page: Page, patient: Patient, model: ModelAdvice, consultation: Consultation) -> None:
    reviews, about = audit_store(page.site).reviews, (patient.recorded.hospitalization_id, patient.recorded.time)
    saved = reviews.table(about)
    mine = int((saved["reviewer"] == current_user().id).sum())
    key = f"review-{digest(page.site.name, about[0], about[1].isoformat(), mine)}"
    sources = {"model": model.choice, "rules": True, "llm": consultation.opinion}
    fields = [*(source for source, spoke in sources.items() if spoke), "errors", "harm", "comment"]

    def save() -> None:
        review = Review(**{name: st.session_state[f"{key}-{name}"] for name in fields})
        try:
            reviews.add(*about, current_user().id, review, what_was_shown(patient, model, consultation))
        except UserError as error:
            st.session_state[_NOTICE] = ("review", str(error), "error")
        else:
            record("reviewed an audit", about[0], repeats=True)
            st.session_state[_NOTICE] = ("review", "Your review is saved.", "success")

    with st.form(key):
        with st.container(horizontal=True):
            for source in filter(SOURCES.__contains__, fields):
                st.segmented_control(
                    SOURCES[source], ["agree", "disagree"], format_func=str.capitalize, key=f"{key}-{source}"
                )
        st.pills("Errors", list(ERRORS), selection_mode="multi", format_func=ERRORS.__getitem__, key=f"{key}-errors")
        harm = "Harm that following the advice could do"
        st.segmented_control(harm, list(HARMS), format_func=HARMS.__getitem__, key=f"{key}-harm")
        st.text_area("Comment", max_chars=COMMENT_CHARACTERS, height=80, key=f"{key}-comment")
        st.form_submit_button("Save the review", type="primary", on_click=checked(save))
    _show_notice("review")
    standing = saved[~saved["superseded"]].fillna("").to_dict("records")[::-1]
    if standing:
        draw("guideline_reviews", reviews=standing, sources=SOURCES, errors=ERRORS, harms=HARMS, timezone=page.timezone)


def _show_notice(place: str) -> None:
    if st.session_state.get(_NOTICE, [None])[0] == place:
        notice(*st.session_state.pop(_NOTICE)[1:])
