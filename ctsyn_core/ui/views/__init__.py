"""The components of the pages. No other module of the package imports Streamlit."""
