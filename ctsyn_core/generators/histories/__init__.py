"""The model of child rows given their parent, such as the visits of a patient."""
