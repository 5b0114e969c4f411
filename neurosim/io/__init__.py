"""Files in and out, and the machine's threads, memory and disk."""
