"""Labelling notes by keyboard, adjudicating, and looking after a project."""

import streamlit as st

from offvent.components.notes.annotation_editor import annotator_of, draw_editor
from offvent.components.notes.annotation_review import draw_agreement, draw_examples
from offvent.components.notes.annotation_setup import draw_management, draw_new_project, offer_adjudication
from offvent.components.shell.access import current_user
from offvent.components.shell.html import draw, notice
from offvent.components.shell.page import explaining, open_frame, remember, remembered
from offvent.core.annotation.projects import Projects
from offvent.core.notes.schema import Split

NEW = "+ New project"
SPLITS: dict[str, Split | None] = {"All notes": None, "Development notes": "development", "Test notes": "test"}

site = open_frame("Annotate")
is_admin = current_user().may("administer")
with explaining(stop=True):
    found = Projects(site.folder).all() if is_admin else Projects(site.folder).in_use()
projects = {project.slug: project for project in found}
choices = [*projects, *[NEW] * is_admin]
slug = remembered("project")
slug = slug if slug in choices else next(iter(choices), NEW)
project = projects.get(slug)
draw("header", title="Annotate", lead="", simulated=project and project.origin.simulated, site=site.name)
if not choices:
    notice("Ask an admin to make one on this page.", title="There is no project yet.")
    st.stop()

controls = st.container(horizontal=True, vertical_alignment="center")
if projects:
    remember("project", slug)
    chosen = controls.selectbox(
        "Project",
        choices,
        choices.index(slug),
        lambda choice: projects[choice].title if choice in projects else choice,
        key=f"project-after-{slug}-{project and project.title}",
        label_visibility="collapsed",
        width=180,
    )
    if chosen != slug:
        remember("project", chosen)
        st.rerun()
else:
    st.caption("Label a sample of your own notes, to see how well the note readers do at your hospital.")
filtering, tabs = controls.container(width="content"), controls.container(width="content")
with controls, explaining(stop=True):
    person = annotator_of(project)
if person is None:
    st.stop()
if project is None:
    if made := draw_new_project(site, person):
        remember("project", made.slug)
        st.rerun()
    st.stop()

adjudicates = person in project.settings.adjudicators
views = [
    *["Label"] * (not adjudicates),
    *["Adjudicate"] * (adjudicates or is_admin),
    "Agreement",
    *["Examples"] * (adjudicates or is_admin),
    *["Manage"] * is_admin,
]
if project.settings.archived:
    views = ["Manage", "Agreement"]
view = tabs.segmented_control(
    "View", views, default=views[0], required=True, key=f"view-{slug}-{views}", label_visibility="collapsed"
)
whole = view in ("Examples", "Manage")
split = SPLITS[filtering.selectbox("Notes", list(SPLITS), disabled=whole, label_visibility="collapsed", width=180)]
with explaining():
    if view == "Agreement":
        draw_agreement(project, split)
    elif view == "Examples":
        draw_examples(site, project, person)
    elif view == "Manage":
        draw_management(site, project, person)
    elif view == "Adjudicate" and not adjudicates:
        offer_adjudication(project, person)
    else:
        draw_editor(site, project, person, split)
