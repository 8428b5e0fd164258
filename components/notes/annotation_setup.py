"""What an admin does with projects: making one, its settings, and its files."""

from functools import partial

import streamlit as st

from offvent.components.notes.annotation_editor import readers_of
from offvent.components.notes.annotation_import import as_file, draw_import, file_input
from offvent.components.shell.access import changing, current_user, gate
from offvent.components.shell.downloads import download
from offvent.components.shell.html import draw, notice
from offvent.components.shell.page import explaining, show_progress, starting
from offvent.core.annotation.creation import from_file, from_records
from offvent.core.annotation.exports import FORMATS, export_text
from offvent.core.annotation.label_studio import labelling_config
from offvent.core.annotation.projects import MAX_ANNOTATORS_PER_NOTE, MAX_PROJECT_NOTES, Project
from offvent.core.annotation.sampling import SamplingDesign
from offvent.core.annotation.saves import MAX_NAME_CHARACTERS
from offvent.core.errors import UserError
from offvent.core.site import Site

_NEEDED = "Annotators who must agree"
_FROM_EXPORT = "The site's export"


def draw_new_project(site: Site, person: str) -> Project | None:
    """Draw the form for a new project, and return the project once it is made."""
    published = site.published()
    source = st.radio("Notes from", [_FROM_EXPORT, "A file"], horizontal=True)
    from_export = source == _FROM_EXPORT
    if from_export and not published:
        _offer_build(site)
        return None
    with st.form(f"new-project-{from_export}", border=False, width=760):
        name = st.text_input("Project name", placeholder="Round 1", max_chars=50)
        upload = (
            None
            if from_export
            else file_input("A table of notes with id and text columns, or a project's exported labels")
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            default = 200 if from_export else None
            development, test = (
                st.number_input(f"{split} notes", 0, MAX_PROJECT_NOTES, default, 10, placeholder="All")
                for split in ("Development", "Test")
            )
            needed = st.number_input(_NEEDED, 1, MAX_ANNOTATORS_PER_NOTE, 2 if from_export else None, placeholder="2")
            seed = st.number_input("Random seed", 0, 2**32, 0, help="The same seed draws the same notes again.")
        st.caption(
            "A note reader is the program that finds findings in notes. Development notes are for improving it, and "
            "come from the risk model's training patients. Test notes only score it, come from the test patients, and "
            "are labelled without sight of its answers. The sample never changes afterwards."
        )
        enrich = st.checkbox("Draw more notes with rare findings (scores are weighted to allow for it)")
        prefill = st.checkbox("Let the built-in reader suggest labels for development notes, for annotators to check")
        if not st.form_submit_button("Create the project", type="primary"):
            return None
    with explaining(), st.spinner("Drawing the notes…"):
        design = SamplingDesign(development, test, seed, enrich)
        given = {
            "annotators_per_note": needed,
            "prefill": "Rules" if prefill else None,
            "findings": site.settings.definitions.findings,
        }
        settings = {setting: value for setting, value in given.items() if value}
        if not name.strip():
            raise UserError("Give the project a name.")
        with changing("made a project", detail=name.strip()):
            if from_export and published:
                dataset = site.build_named(published.build)
                project = from_records(
                    site.folder, name, person, design, dataset.records, dataset.simulated, **settings
                )
            else:
                with as_file(site, upload) as path:
                    project = from_file(site.folder, name, person, design, path, encoding=None, **settings)
        return project
    return None


def _offer_build(site: Site) -> None:
    status = site.job().status()
    if status and status.active:
        show_progress(site.job())
        return
    notice(
        (status and status.error) or "Build it first, so that notes can be drawn from it.",
        title="The site's export is not built yet.",
    )
    st.button(
        "Build it now", type="primary", on_click=starting(site.job(), site.start_build), args=(current_user().id,)
    )


def offer_adjudication(project: Project, person: str) -> None:
    if not current_user().may("administer"):
        notice("An admin names a project's adjudicators, and you are not one of this project's.")
        return
    notice(
        "An adjudicator sees everyone's labels, and so can no longer label this project blind. Labels that you have "
        "already saved still count. This cannot be undone.",
        title="You are not an adjudicator of this project.",
    )
    if st.button("Become an adjudicator", type="primary"):
        with changing("named an adjudicator", detail=project.slug):
            project.configure(person, adjudicators=[person])
        st.rerun()


def draw_management(site: Site, project: Project, person: str) -> None:
    origin = project.origin
    drawn = f"random seed {origin.seed}{', enriched for rare findings' if origin.enriched else ''}"
    facts = {
        "Notes": f"{len(project.split('development')):,} development, {len(project.split('test')):,} test",
        "From": f"{origin.source}, {drawn}",
        "Made": f"{origin.created_at.day} {origin.created_at:%b %Y}, by {origin.created_by}",
        "Adjudicators": ", ".join(project.settings.adjudicators) or "None yet",
    }
    if own := [finding.title for finding in project.findings.values() if finding.definition]:
        facts["Your own findings"] = ", ".join(own)
    draw("tiles", tiles=facts)
    left, right = st.columns(2, gap="large")
    with left:
        if not project.settings.archived:
            _draw_settings(site, project, person)
            _offer_findings(site, project, person)
        _offer_archiving(project, person)
    with right:
        _draw_files(site, project, person)


def _draw_settings(site: Site, project: Project, person: str) -> None:
    st.markdown("**Settings**")
    settings, readers = project.settings, [None, *readers_of(site, project)]
    with st.form(f"settings-{project.token}-{settings}", border=False):
        needed = st.number_input(_NEEDED, 1, MAX_ANNOTATORS_PER_NOTE, settings.annotators_per_note)
        prefill = st.selectbox(
            "Note reader that suggests labels for development notes",
            range(len(readers)),
            readers.index(settings.prefill) if settings.prefill in readers else 0,
            lambda index: readers[index] or "None",
            help="Add other readers of the development notes on the Reader quality page.",
        )
        sign_in = gate().sign_in if current_user().signed_in else None
        known_by = sign_in.identify_by.replace("email", "e-mail address") if sign_in else "name"
        added = st.text_input(
            f"Add an adjudicator, by {known_by}",
            max_chars=MAX_NAME_CHARACTERS,
            help="They will see everyone's labels, and can no longer label this project blind.",
        ).strip()
        if st.form_submit_button("Save the settings"):
            named = [sign_in.spelling(added) if sign_in else project.known_as(added)] if added else []
            with changing("changed settings", detail=f"project {project.slug}"):
                project.configure(person, annotators_per_note=needed, prefill=readers[prefill], adjudicators=named)
            st.rerun()


def _offer_findings(site: Site, project: Project, person: str) -> None:
    defined = site.settings.definitions
    if not (new := {name: each for name, each in defined.findings.items() if name not in project.findings}):
        return
    notice(
        f"It lacks: {', '.join(defined.all_findings[name].title for name in new)}. If you add them, notes that are "
        "labelled already stay open for them, and come round again. This cannot be undone.",
        title="The site has findings that this project does not label.",
    )
    if st.button("Add them to the project"):
        with changing("changed settings", detail=f"project {project.slug}, findings"):
            project.configure(person, findings=new)
        st.rerun()


def _offer_archiving(project: Project, person: str) -> None:
    archived = project.settings.archived
    st.markdown("**Archived**" if archived else "**Archive**")
    st.caption(
        "An archived project is hidden from annotators and from Reader quality, until it is restored. "
        "It keeps every label, and its test notes stay held out."
    )
    if st.button("Restore the project" if archived else "Archive the project"):
        with changing("restored a project" if archived else "archived a project", detail=project.slug):
            project.configure(person, archived=not archived)
        st.rerun()


def _draw_files(site: Site, project: Project, person: str) -> None:
    st.markdown("**Export**")
    st.caption("Each file of labels holds the notes' text, the final labels and everyone's history.")
    with st.container(horizontal=True):
        for suffix, title in FORMATS.items():
            download(title, partial(export_text, project, suffix), f"{project.slug}{suffix}", needs="notes")
        download(
            "Label Studio configuration",
            partial(labelling_config, project.findings),
            "label-studio-config.xml",
            needs="notes",
        )
    draw_import(site, project, person)
