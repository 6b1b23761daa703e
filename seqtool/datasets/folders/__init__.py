"""The rules by which a folder or a glob is a dataset. They are the same on a disk and in a bucket."""
