"""Importing labels into a project on the page: what it would overrule is shown first, and it can be undone."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from offvent.components.shell.access import changing
from offvent.components.shell.html import draw, notice
from offvent.components.shell.page import explaining
from offvent.components.shell.uploads import UPLOAD_MEGABYTES, WORKBOOK_LIMIT
from offvent.core.annotation.guide import format_label
from offvent.core.annotation.imports import LabelFile, import_into, new_saves, read_label_file
from offvent.core.annotation.overruling import Overruled, overruled_by
from offvent.core.annotation.projects import Project
from offvent.core.errors import UserError
from offvent.core.io.reader import uploaded
from offvent.core.site import Site
from offvent.core.storage.workspace import digest

_PENDING, _OUTCOME = "import-pending", "import-outcome"


def draw_import(site: Site, project: Project, person: str) -> None:
    """Offer to import a file of labels under the name of `person`, and to undo the latest import."""
    st.markdown("**Import**")
    pending = f"{_PENDING}-{project.token}-{person}"
    with st.form(f"import-{project.token}", border=False):
        upload = file_input("Labels for this project's notes")
        submitted = st.form_submit_button("Import the labels")
    with explaining():
        if submitted:
            st.session_state.pop(pending, None)
            with as_file(site, upload) as path:
                contents = read_label_file(
                    path, person, findings=project.findings_to_score(site.settings.definitions.findings)
                )
            if overruled_by(project, new_saves(project, contents)):
                st.session_state[pending] = contents
            else:
                _import(project, contents, [])
        if pending in st.session_state:
            _confirm(project, pending)
        if outcome := st.session_state.pop(_OUTCOME, None):
            notice(outcome, "success")
        _offer_undo(project, person)


def file_input(label: str) -> UploadedFile | None:
    """Ask for a file of notes or labels."""
    return st.file_uploader(
        label,
        help=f"JSON lines, CSV, Excel, Parquet or Label Studio's JSON. {WORKBOOK_LIMIT}",
        max_upload_size=UPLOAD_MEGABYTES,
    )


@contextmanager
def as_file(site: Site, upload: UploadedFile | None) -> Iterator[Path]:
    """Give the path of a temporary copy of `upload`, in the site's folder."""
    if upload is None:
        raise UserError("Choose a file first.")
    with uploaded(upload.getvalue(), upload.name, site.folder) as path:
        yield path


def _confirm(project: Project, pending: str) -> None:
    contents = st.session_state[pending]
    overruled = overruled_by(project, new_saves(project, contents))
    draw(
        "annotation_overruled",
        file=contents.name,
        overruled=overruled,
        findings=project.findings,
        remarks=contents.remarks,
        say=partial(format_label, findings=project.findings),
    )
    with st.container(horizontal=True):
        # A click approves what was on the screen, so it is lost if someone has changed those labels since.
        approved = st.button("Overrule and import", type="primary", key=f"overrule-{digest(overruled)}")
        cancelled = st.button("Cancel the import")
    if approved:
        _import(project, contents, overruled)
    if approved or cancelled:
        del st.session_state[pending]
        st.rerun()


def _import(project: Project, contents: LabelFile, approved: list[Overruled]) -> None:
    with changing("imported labels", detail=project.slug) as change:
        added = import_into(project, contents, approved)
        change.happened = added > 0
    said = (
        f"Added {added:,} set{'s' * (added > 1)} of labels."
        if added
        else "The file has no label that the project lacks."
    )
    st.session_state[_OUTCOME] = " ".join([said, *contents.remarks])


def _offer_undo(project: Project, person: str) -> None:
    if not (last := project.last_import()):
        return
    draw("annotation_last_import", last=last)
    if st.button("Undo this import", key=f"undo-import-{project.token}-{last.number}"):
        with changing("undid an import", detail=project.slug):
            project.undo_import(last, person)
        st.session_state[_OUTCOME] = f"The import of {last.file} is undone."
        st.rerun()
