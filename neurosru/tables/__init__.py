"""Subject tables and profile tables, as people save them."""
