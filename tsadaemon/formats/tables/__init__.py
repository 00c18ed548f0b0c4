"""CSV recordings: the native layout, and what historians and spreadsheets export.

`reader` decides what the columns mean. It gets the headings from `table`, and the rows from `cells`, where
pyarrow parses them. `times` and `numbers` read what pyarrow cannot, and `ordering` has SQLite sort the rows.
"""
