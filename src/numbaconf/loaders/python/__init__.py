"""The parts of the reader for Python, which is in `formats/python.py`."""
