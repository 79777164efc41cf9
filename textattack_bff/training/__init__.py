"""The parts of training that need no TextAttack: batches, attacks, FreeLB and checkpoints."""
