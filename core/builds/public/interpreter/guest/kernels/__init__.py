"""What runs inside the Python and Bash kernels' own processes."""
