"""Params, presets, the graph, plans, and the work of the stages."""
