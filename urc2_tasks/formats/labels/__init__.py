"""How labels are written in users' files, and what only looks like one."""
