"""What users describe: problems, settings and the tables of choices. Nothing here needs numba."""
