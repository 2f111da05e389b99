"""Searches start times alone, where events cost nothing.

Any timetable is then a plan, so streams and events can be left until last.
"""
