"""The compiled loops of the timetable search."""
