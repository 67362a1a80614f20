"""From files of stories to tables: reading, matching ids, controls and significance."""
