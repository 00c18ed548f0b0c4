"""CSV recordings: the native layout, and what historians and spreadsheets export."""
