"""What a sandbox starts from: a built-in image, or a build or snapshot that a team has made.

The server makes the images `base` and `puller`. Teams' builds are in the `registry`, and `listing`
pages through them. `catalog` finds either kind by one of its `names`, and `model` has the types.
"""
