"""The language of formulas: parsing, vectors written out, and evaluation at one point or at many."""
