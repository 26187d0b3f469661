"""The program's values, and the heap that holds all their state."""
