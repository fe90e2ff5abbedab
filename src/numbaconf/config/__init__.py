"""Sources in, `Config` out. Nothing here changes Numba or the environment."""
