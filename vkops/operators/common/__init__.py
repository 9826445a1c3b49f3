"""Code that several families of operators share."""
