"""Measurements that the docs report. They are not tests, and are not installed."""
