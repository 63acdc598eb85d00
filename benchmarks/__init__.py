"""Timings of whole processes, side by side. See docs/performance.md."""
