"""Drills: a sweep of faults and degradations, sent through the broker and graded against the truth."""
