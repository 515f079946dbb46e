"""A source database: the connection to it, its tables, its health, the SQL that sets it up, and its workload."""
