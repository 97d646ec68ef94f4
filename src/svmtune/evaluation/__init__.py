"""Cross-validation of jobs: one kernel setting each, with an inner search over C."""
