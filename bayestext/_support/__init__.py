"""What any program needs: checks of input, progress bars, memory, and replacing a file."""
