"""Writes files, supervises child processes and imports optional packages.

Every file that a user keeps is written through `outputs.Outputs`.
"""
