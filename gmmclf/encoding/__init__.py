"""From a user's table to the engine's rows: column kinds, schema, encoders, samples and folds."""
