"""Coverage-guided fuzzing of the parsers that this project wrote. Run `make fuzz`.

`targets.py` has a function for each parser, with the inputs to start from. An input that breaks one
is written to `found/`, where `test_targets.py` replays it from then on.
"""
