"""Puku and Apache Kudu side by side. docs/performance.md gives the method."""
