"""The compiled parts of the package, which find each other in this folder."""
