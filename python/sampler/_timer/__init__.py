"""`Timer`: what a statement costs, by function."""
