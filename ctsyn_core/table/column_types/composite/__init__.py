"""Columns whose cells consist of fields, and the layouts that split and join them."""
