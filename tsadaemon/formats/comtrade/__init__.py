"""COMTRADE records of 1991, 1999 and 2013, with waveforms or phasors."""
