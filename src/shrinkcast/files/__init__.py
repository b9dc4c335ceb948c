"""Tables in and out: see `reading.read_table` and `writing.write_table`."""
