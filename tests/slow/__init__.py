"""Tests that take minutes, and run only when they are named: pytest tests/slow"""
