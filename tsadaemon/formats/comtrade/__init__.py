"""COMTRADE records of 1991, 1999 and 2013, with waveforms or phasors.

They are parsed by hand because the `comtrade` package holds a whole record in memory, and is far slower.
"""
