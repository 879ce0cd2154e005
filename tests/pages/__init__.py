"""The web pages and their API. See docs/pages.md."""
