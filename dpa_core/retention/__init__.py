"""What a workspace keeps, and removing the rest. The database unlists a thing before its files go."""
