"""Compiled loops on plain arrays. They check nothing: their callers do."""
