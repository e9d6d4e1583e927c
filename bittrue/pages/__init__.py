"""Reports as self-contained HTML pages, and the detail that only a page has room for."""
