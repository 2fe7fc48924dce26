"""The templates that E2B publishes, and that people therefore expect to find here."""
