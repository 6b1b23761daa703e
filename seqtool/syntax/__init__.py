"""From words and recipe files to verbs."""
