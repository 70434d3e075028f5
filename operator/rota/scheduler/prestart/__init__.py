"""Creates pods ahead of their due time, and releases or deletes them."""
