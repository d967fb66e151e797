"""Files in and out: tables, CSV results, the model file and atomic writes."""
