"""nuScenes and its relatives."""
