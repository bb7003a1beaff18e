"""Hook specs, cards, settings and the plugin registry. Nothing here imports torch or numpy."""
