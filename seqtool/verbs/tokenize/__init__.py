"""`tokenize`: from texts or chats to ids."""
