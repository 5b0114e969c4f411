"""Recorded responses and the files that describe them.

Every column and variable that could change a result is either given a role, or named in an error together with the
option that gives it one.
"""
