"""Teams, their API keys and their quotas."""
