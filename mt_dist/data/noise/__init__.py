"""The noise filter, which learns what a translation looks like from the corpus itself."""
