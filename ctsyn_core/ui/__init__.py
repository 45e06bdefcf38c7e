"""The Streamlit app behind `pages/`: persistent state, background jobs and views."""
