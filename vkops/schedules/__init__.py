"""How stages run: a file for each kernel, and `table.py`, which chooses among them."""
