"""Real servers under faults, whose clients' history Porcupine checks."""
