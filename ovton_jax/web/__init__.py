"""The demo: its server, its page and its visitors' files."""
