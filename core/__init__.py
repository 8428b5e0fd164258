"""All of offvent's logic. Nothing here imports Streamlit."""
