"""One ml_collections file per task, each with `paper`, `pod`, `lite` and `tiny` presets."""
