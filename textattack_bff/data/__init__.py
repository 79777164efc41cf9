"""Users' data files: reading them, finding their columns and matching their labels."""
