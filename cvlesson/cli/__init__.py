"""Seven thin commands, their shared options, and the one error boundary."""
