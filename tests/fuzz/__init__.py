"""The search for inputs that break a parser."""
