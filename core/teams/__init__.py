"""Teams, which own everything else in the records.

store         teams, their API keys and their quotas in the database, and the operations on them
credentials   whose a key or a token is, and whether it still works
quotas        the limits of one team, and the check that other packages make against them
budget        what the teams' requests can make this process hold
keyring       the server's own keys, and each team's data key, which may be held in `kms`
usage         what each team has used, by the day
"""
