"""The desktop: `template` is its recipe, and `guest` sets its programs up."""
