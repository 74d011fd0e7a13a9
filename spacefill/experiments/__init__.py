"""Many runs at once: sweeps and studies."""
