"""Delivered files, as people save them, read into typed rows."""
