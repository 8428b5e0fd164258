"""Choosing, adding and removing the labelled files and readers that are compared."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from core.errors import UserError
from core.notes.labelled import MAX_LABELLED_BYTES, LabelledNote
from core.notes.library import EXAMPLE, Library, model_title
from core.notes.local import DEFAULT_MODEL
from core.notes.readers import ReaderSettings, destination
from core.site import Site
from core.workspace import digest, full_path

from .html import notice
from .shell import explaining, show_progress

JOB = "read-notes"
_CHOSEN = "labelled-file"


def choose_file(library: Library) -> Path:
    titles = {path: title for title, path in library.files().items()}
    options, earlier = list(titles), st.session_state.get(_CHOSEN)
    index = options.index(earlier) if earlier in options else 0
    path = st.selectbox("Labelled notes", options, index, titles.__getitem__, key=f"{_CHOSEN}-{earlier}", width=320)
    if st.session_state.setdefault(_CHOSEN, path) != path:
        st.session_state[_CHOSEN] = path
        st.rerun()
    with st.popover("Add labelled notes", icon=":material/note_add:", key=_fresh("add-notes")):
        st.caption(
            "JSON lines with `id`, `text` and `labels`, or CSV or Parquet with `id`, `text` and a column for each "
            "finding, such as `cough_weak`. A copy is kept in the workspace, and nowhere else."
        )
        _file_form(library, "notes", lambda source: st.session_state.update({_CHOSEN: library.add_file(source)}))
    return path


def add_reader(site: Site, library: Library, path: Path, notes: list[LabelledNote]) -> None:
    with st.popover("Add a reader", icon=":material/add:", key=_fresh("add-reader")):
        on_server, on_machine, from_file = st.tabs(["Model server", "Local model", "Saved answers"])
        configured = site.settings.reader
        with on_server:
            if configured.reader == "endpoint" and configured.url:
                _offer(site, library, path, notes, configured)
            else:
                st.caption("This site has no model server.")
                st.page_link("pages/data.py", label="Set one on the Data page", icon=":material/database:")
        with on_machine:
            default = (configured.model if configured.reader == "local" else None) or DEFAULT_MODEL
            model = st.text_input("Hugging Face name, or folder", default, width=420)
            st.caption("A model that is not yet on this machine is downloaded: about 8 GB for the default.")
            _offer(site, library, path, notes, ReaderSettings(reader="local", model=model))
        with from_file:
            st.caption("The output of `offvent read-notes` on these notes. The reader takes the file's name.")
            _file_form(library, "answers", lambda source: library.add_answers(source, notes))
    _offer_removal(library, path, notes)


def follow_reading(site: Site, library: Library, notes: list[LabelledNote]) -> None:
    job = site.job(JOB)
    if (status := job.status()) is None:
        return
    if status.active:
        show_progress(job)
    elif status.error and Path(status.goal).parent == library.answers_folder(notes):
        notice(status.error, "error", "The last language model could not read these notes.")


def _offer(site: Site, library: Library, path: Path, notes: list[LabelledNote], settings: ReaderSettings) -> None:
    job = site.job(JOB)
    busy = bool((status := job.status()) and status.active)
    notice(destination(settings), title=f"{model_title(settings)}.")
    # A click is consent for what was on the screen, so it is lost if the settings or the notes have since changed.
    if st.button(f"Read {len(notes):,} notes", key=f"read-{digest(settings, path)}", type="primary", disabled=busy):
        library.start_reading(path, notes, settings, job, site.workspace)
        _close_and_rerun()


def _offer_removal(library: Library, path: Path, notes: list[LabelledNote]) -> None:
    answers = library.answers(notes)
    if path == EXAMPLE and not answers:
        return
    with st.popover("Remove", icon=":material/delete:", key=_fresh("remove")):
        for title, stored in answers.items():
            if st.button(f"Remove the answers of {title}", key=f"remove-{stored.name}"):
                stored.unlink(missing_ok=True)
                _close_and_rerun()
        if path != EXAMPLE and st.button("Remove the workspace's copy of these notes", key=f"remove-{path.name}"):
            library.remove_file(path, notes)
            _close_and_rerun()


def _file_form(library: Library, kind: str, add: Callable[[Path], None]) -> None:
    with st.form(_fresh(kind), border=False):
        upload = st.file_uploader(
            f"Upload {kind}", key=_fresh(f"upload-{kind}"), max_upload_size=MAX_LABELLED_BYTES // 10**6
        )
        typed = st.text_input(f"Or the path of {kind} on this machine", key=_fresh(f"path-{kind}")).strip().strip('"')
        if not st.form_submit_button(f"Score these {kind}", type="primary"):
            return
    with explaining():
        if bool(upload) == bool(typed):
            raise UserError("Either upload a file or give a path.")
        if upload:
            with library.uploaded(upload.name, upload.getvalue()) as source:
                add(source)
        else:
            add(full_path(typed))
        _close_and_rerun()


def _fresh(key: str) -> str:
    """A new key after each change closes the pop-ups and empties their forms."""
    return f"{key}-{st.session_state.get('labelled-changes', 0)}"


def _close_and_rerun() -> None:
    st.session_state["labelled-changes"] = st.session_state.get("labelled-changes", 0) + 1
    st.rerun()
