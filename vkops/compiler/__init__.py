"""A graph as plain data: its stages, their passes and tables, and fusion."""
