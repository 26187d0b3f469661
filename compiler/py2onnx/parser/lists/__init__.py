"""Lists, also those whose length is known only at run time."""
