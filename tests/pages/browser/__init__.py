"""What needs Chromium: `make test-pages` and `make screenshots`."""
