"""The Python API's jobs, which chain the stages and run those that are missing."""
