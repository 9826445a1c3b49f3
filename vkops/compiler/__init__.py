"""A graph as plain data: its stages, and their passes, grids, tables and tiles."""
