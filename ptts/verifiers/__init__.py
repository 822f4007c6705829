"""What is it worth? Reading and comparing answers, and judging unfinished traces."""
