"""The steps of each change of state. Call them under the sandbox's lock, with its latest record.

One rule orders the steps: what a record relies on exists before the record is written, and nothing
is removed until the record no longer relies on it. So whichever step a crash follows, the record is
still true, and the next server only has to make the host agree with it.
"""
