"""A compiled program: calling it, its ports and layouts, and storing it. Nothing here needs the compiler."""
