"""From an event's measurements to a verdict, and the pipeline that joins the stages."""
