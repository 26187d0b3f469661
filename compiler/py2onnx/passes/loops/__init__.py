"""Making loops faster: work leaves the body, and less is carried."""
