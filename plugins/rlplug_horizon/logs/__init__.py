"""Horizon's logs: `records` decodes them, `columns` and `actions` turn them into arrays."""
