"""Random programs on whole numbers, so that every engine must give NumPy's answer exactly."""
