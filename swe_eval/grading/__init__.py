"""From a sandbox's tree to a patch, and from a patch to a verdict."""
