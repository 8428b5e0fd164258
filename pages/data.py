import streamlit as st

from components import data_settings
from components.data_summary import draw_summary
from components.shell import open_site

site, bedside = open_site("Data", "Open a hospital's CLIF 2.1 or 3.0 export, and see what offvent made of it.")
data_settings.draw_folder_form(site)

found, reader, screen = st.tabs(["What was found", "Note reader", "Readiness screen"])
with found:
    if bedside:
        draw_summary(bedside)
    else:
        st.caption("This appears once the export is built.")
with reader:
    data_settings.draw_reader_form(site)
with screen:
    data_settings.draw_screen_form(site)
