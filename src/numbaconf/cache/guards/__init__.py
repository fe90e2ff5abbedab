"""What a compile found out as it ran, and how a later process checks that again."""
