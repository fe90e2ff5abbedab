"""Makes a setting reach code that is already compiled, by keeping a variant for each of its values.

docs/architecture.md describes how. `runtime.compiled_code` imports this at the first decoration.
"""
