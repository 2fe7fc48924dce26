"""Teams, which own everything else in the records.

store    teams, their API keys and their quotas in the database, and the operations on them
quotas   the limits of one team, and the check that other packages make against them
"""
