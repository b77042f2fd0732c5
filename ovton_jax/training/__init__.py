"""The one trainer. It knows no network."""
