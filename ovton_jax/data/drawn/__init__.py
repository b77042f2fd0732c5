"""Seeded drawings of people and garments, with exact labels."""
