"""What every upload of a table or of notes shares."""

import streamlit as st

from core import limits
from core.records.encodings import ENCODINGS

UPLOAD_MEGABYTES = limits.UPLOAD_BYTES // 10**6


def choose_encoding(key: str | None = None) -> str:
    return st.selectbox("Text encoding", list(ENCODINGS), format_func=ENCODINGS.__getitem__, key=key, width=320)
