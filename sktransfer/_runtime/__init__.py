"""What every layer needs: compiling, threads, progress, storage and checks."""
