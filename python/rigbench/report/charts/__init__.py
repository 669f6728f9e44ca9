"""Figures in Vega-Lite: the shared pieces, and a file for each chart."""
