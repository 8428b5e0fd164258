"""Navigation. Each page sets itself up through `components.shell`, since Streamlit can also run it directly."""

import streamlit as st

st.navigation(
    {
        "Bedside": [
            st.Page("pages/ward.py", title="Ward", icon=":material/bed:", default=True),
            st.Page("pages/patient.py", title="Patient", icon=":material/pulmonology:"),
        ],
        "Set-up": [st.Page("pages/data.py", title="Data", icon=":material/database:")],
    },
    expanded=True,
).run()
